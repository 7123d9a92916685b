package model

import (
	"fmt"
	"path/filepath"
)

// ReadMask returns the id that a PARD draft model reads in place of tokens that are yet to be drafted. found is false
// for any other folder.
func ReadMask(dir string) (id int32, found bool, err error) {
	path := filepath.Join(dir, "config.json")
	_, text, err := Overrides{}.readCommonFields(path)
	if err != nil {
		return 0, false, err
	}
	var f struct {
		Mask       *int32 `json:"pard_token"`
		Vocabulary int    `json:"vocab_size"`
		Kind       string `json:"spd_type"`
		Second     bool   `json:"pard2"`
	}
	switch err = decode(text, &f); {
	case err != nil:
	case f.Second || f.Kind == "pard2":
		err = unsupported("PARD-2, which reads the target's states,")
	case f.Mask == nil:
		return 0, false, nil
	case *f.Mask < 0 || int(*f.Mask) >= f.Vocabulary:
		err = fmt.Errorf("pard_token is %d: it must be an id below the vocab_size of %d", *f.Mask, f.Vocabulary)
	default:
		return *f.Mask, true, nil
	}
	return 0, false, fmt.Errorf("%s: %w", path, err)
}
