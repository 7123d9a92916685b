package model

import (
	"cmp"
	"fmt"
	"math"

	"hunch/internal/device"
)

// gemmaFile is what Gemma 3 and 4 spell alike.
type gemmaFile struct {
	mixedFile
	mixedRopeFields
	Activation string   `json:"hidden_activation"`
	LogitCap   *float64 `json:"final_logit_softcapping"`
}

var foreignInGemma = foreign{"attention_bias": false, "attn_logit_softcapping": false}

// newGemmaFile has transformers' defaults, on which the text_config of a multimodal checkpoint relies.
func newGemmaFile(layers, vocabulary, window int) gemmaFile {
	return gemmaFile{Activation: "gelu_pytorch_tanh", mixedFile: mixedFile{
		sizeFields:   sizeFields{Layers: layers, Hidden: 2304, QueryHeads: 8, Vocabulary: vocabulary, Context: 131072},
		Intermediate: 9216, KVHeads: 4, HeadSize: 256, Window: &window, NormEpsilon: 1e-6, Tied: true,
	}}
}

func (f gemmaFile) gemma(text []byte, period int, fullRope ropeFile) (Config, error) {
	if setting, found := foreignInGemma.find(text); found {
		return Config{}, unsupported(setting)
	} else if f.Activation != "gelu_pytorch_tanh" {
		return Config{}, unsupported(fmt.Sprintf("hidden_activation %q", f.Activation))
	}
	c, err := f.config(period)
	if err != nil {
		return c, err
	}
	c.HeadNorm, c.Gate = true, device.Gate{Curve: device.GELU, Scale: gemmaHeadroom}
	c.Multipliers.Embedding = device.Scale(math.Sqrt(float64(c.Hidden)))
	if err = f.rotate(&c, ropesByKind{Full: fullRope, Sliding: ropeFile{Theta: 1e4}}); f.LogitCap != nil {
		c.LogitCap, err = float32(*f.LogitCap), cmp.Or(err, checkFactor("final_logit_softcapping", *f.LogitCap))
	}
	return c, err
}
