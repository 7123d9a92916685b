package tokenizer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dlclark/regexp2/v2"
)

// stage is a normalizer, pre-tokenizer, post-processor or decoder of tokenizer.json. Its type says which fields count.
type stage struct {
	Type string `json:"type"`

	// Sequence
	Normalizers   []*stage `json:"normalizers"`
	PreTokenizers []*stage `json:"pretokenizers"`
	Processors    []*stage `json:"processors"`
	Decoders      []*stage `json:"decoders"`

	// Split and Replace
	Pattern  struct{ Regex, String *string } `json:"pattern"`
	Behavior string                          `json:"behavior"`
	Invert   bool                            `json:"invert"`

	// Prepend, Replace and Strip
	Prepend     string `json:"prepend"`
	Content     string `json:"content"`
	Start, Stop int

	// Metaspace
	Replacement   string `json:"replacement"`
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool  `json:"split"`

	// Digits
	IndividualDigits bool `json:"individual_digits"`

	// ByteLevel, and the first also in older Metaspace
	AddPrefixSpace *bool `json:"add_prefix_space"`
	UseRegex       *bool `json:"use_regex"`

	// TemplateProcessing
	Single        []struct{ SpecialToken, Sequence *struct{ ID string } } `json:"single"`
	SpecialTokens map[string]struct{ IDs []int32 }                        `json:"special_tokens"`
}

// steps flattens sequences.
func (s *stage) steps() []*stage {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*stage{s}
	}
	var steps []*stage
	for _, child := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		steps = append(steps, child.steps()...)
	}
	return steps
}

func unsupported(part, name string) error {
	return fmt.Errorf("%s %q is not supported: use a checkpoint with the BPE of Llama, Gemma, Qwen or the like",
		part, name)
}

func (t *Tokenizer) setNormalizer(steps []*stage) error {
	for _, step := range steps {
		switch {
		case step.Type == "NFC":
			t.normalizers = append(t.normalizers, toNFC)
		case step.Type == "Prepend":
			t.normalizers = append(t.normalizers, prepend(step.Prepend))
		case step.Type == "Replace" && step.replaces(" ", spaceMark):
			t.normalizers = append(t.normalizers, markSpaces)
		default:
			return unsupported("normalizer", step.Type)
		}
	}
	return nil
}

func (t *Tokenizer) setPreTokenizer(steps []*stage) error {
	for _, step := range steps {
		splitters, err := step.splitters()
		if err != nil {
			return err
		}
		t.splitters = append(t.splitters, splitters...)
	}
	// A step after ByteLevel would see the spelling of the bytes, which is never made here.
	byteLevel := slices.IndexFunc(steps, func(s *stage) bool { return s.Type == "ByteLevel" })
	if byteLevel < 0 || byteLevel != len(steps)-1 {
		return errors.New("pre_tokenizer must end in its only ByteLevel step, unless the model has byte_fallback")
	}
	return nil
}

func (s *stage) splitters() ([]splitter, error) {
	var splitters []splitter
	var pattern string
	switch {
	case s.Type == "Digits":
		return []splitter{splitDigits(s.IndividualDigits)}, nil
	case s.Type == "ByteLevel":
		if s.AddPrefixSpace != nil && *s.AddPrefixSpace {
			splitters = append(splitters, addPrefixSpace)
		}
		if s.UseRegex != nil && !*s.UseRegex {
			return splitters, nil
		}
		pattern = gpt2Words
	case s.Type != "Split":
		return nil, unsupported("pre_tokenizer", s.Type)
	case s.Behavior != "Isolated":
		return nil, unsupported("pre_tokenizer Split with behavior", s.Behavior)
	case s.Pattern.Regex != nil:
		pattern = *s.Pattern.Regex
	case s.Pattern.String != nil:
		pattern = regexp2.Escape(*s.Pattern.String)
	default:
		return nil, errors.New("pre_tokenizer Split has no pattern")
	}
	split, err := splitByPattern(pattern)
	if err != nil {
		return nil, fmt.Errorf("pre_tokenizer: %w", err)
	}
	return append(splitters, split), nil
}

func (t *Tokenizer) setPostProcessor(steps []*stage) error {
	templates := 0
	for _, step := range steps {
		switch step.Type {
		case "ByteLevel": // It only adjusts offsets.
		case "TemplateProcessing":
			if templates++; templates > 1 {
				return errors.New("post_processor with more than one TemplateProcessing is not supported")
			}
			if err := t.setTemplate(step); err != nil {
				return fmt.Errorf("post_processor: %w", err)
			}
		default:
			return unsupported("post_processor", step.Type)
		}
	}
	return nil
}

func (t *Tokenizer) setTemplate(template *stage) error {
	side, texts := &t.prefix, 0
	for _, piece := range template.Single {
		if piece.SpecialToken == nil {
			side, texts = &t.suffix, texts+1
			continue
		}
		ids := template.SpecialTokens[piece.SpecialToken.ID].IDs
		if len(ids) == 0 || slices.ContainsFunc(ids, func(id int32) bool { return t.token(id).bytes == "" }) {
			return fmt.Errorf("the special token %q is not in the vocabulary", piece.SpecialToken.ID)
		}
		*side = append(*side, ids...)
	}
	if texts != 1 {
		return fmt.Errorf("the template holds the text %d times instead of once", texts)
	}
	return nil
}

func checkDecoder(steps []*stage) error {
	for _, step := range steps {
		if step.Type != "ByteLevel" {
			return unsupported("decoder", step.Type)
		}
	}
	if len(steps) != 1 {
		return errors.New("decoder must be one ByteLevel step, unless the model has byte_fallback")
	}
	return nil
}
