package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"hunch/internal/checkpoint"
)

// mtpBody begins the names of the tensors of an [MTP], which lie among its target's.
const mtpBody = "mtp."

func forMTP(tensor string) bool { return strings.HasPrefix(tensor, mtpBody) }

// mtpSettings are what config.json says of those.
type mtpSettings struct {
	layers   int
	ownTable bool
}

// MTPConfig describes an [MTP].
type MTPConfig struct {
	// Config is that of its one layer, which ranks do not divide.
	Config
	targetIsSplit bool
	// stored is set once there are files to say which modules are quantised.
	stored bool
}

const mtpRemedy = "use a checkpoint that has one, or another --speculative-model, such as ngram"

// MTP describes the model's own drafter, which its files may still turn out to lack.
func (c Config) MTP() (MTPConfig, error) {
	own := MTPConfig{Config: c.whole(), targetIsSplit: c.split()}
	own.Layers, own.Recurrent, own.Quantize = 1, Recurrent{}, Quantize{}
	switch _, known := c.architecture().(qwen35); {
	case !known:
		return own, fmt.Errorf("model_type %q has no MTP layer that Hunch can run: %s", c.Family, mtpRemedy)
	case c.mtp.layers != 1:
		return own, fmt.Errorf("mtp_num_hidden_layers is %d, and Hunch runs one MTP layer: %s", c.mtp.layers, mtpRemedy)
	case c.mtp.ownTable:
		return own, unsupported("mtp_use_dedicated_embeddings")
	}
	return own, nil
}

// HasMTP reports whether a source's files have the tensors of a drafter that the model could use.
func (c Config) HasMTP(source Source) bool {
	_, stored := source.(storedSource)
	_, err := c.MTP()
	return stored && err == nil && requireMTP(source) == nil
}

// requireMTP refuses files that have none of those tensors.
func requireMTP(source Source) error {
	dir, stored := source.(storedSource)
	if !stored {
		return nil
	}
	files, err := checkpoint.Open(string(dir))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(files.Names(), forMTP) {
		err = fmt.Errorf("%s has been stripped of its MTP layer, the tensors %s*: %s", dir, mtpBody, mtpRemedy)
	}
	return errors.Join(err, files.Close())
}
