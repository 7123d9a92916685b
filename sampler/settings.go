// Package sampler turns logits into tokens: it checks sampling settings, keys the noise of every draw, and verifies
// drafts. It is a part of package engine, and free to change.
package sampler

import (
	"fmt"
	"math"

	"hunch/internal/device"
)

// Settings shape a request's distribution. They apply in the order of the fields.
type Settings struct {
	Temperature float64
	TopK        int // 0 or -1: off
	TopP        float64
	MinP        float64
}

// SettingError is a setting outside its range.
type SettingError struct {
	Field string // as in the OpenAI API
	Value any
	Range string
}

func (e *SettingError) Error() string {
	return fmt.Sprintf("%s is %v: it must be %s", e.Field, e.Value, e.Range)
}

// Past these, a setting changes no distribution any further, but could leave the range of float32.
const (
	maxTemperature = 1e20
	minTopP        = 1e-9
)

// Filter checks the settings and returns them in the device's form. The error is a *SettingError.
func (s Settings) Filter() (device.Filter, error) {
	// The comparisons are written so that NaN fails them.
	switch {
	case !(s.Temperature >= 0 && s.Temperature <= math.MaxFloat64):
		return device.Filter{}, &SettingError{"temperature", s.Temperature, "a finite number, 0 or more"}
	case s.TopK < -1:
		return device.Filter{}, &SettingError{"top_k", s.TopK, "at least 1, or 0 or -1 for no limit"}
	case !(s.TopP > 0 && s.TopP <= 1):
		return device.Filter{}, &SettingError{"top_p", s.TopP, "above 0 and at most 1"}
	case !(s.MinP >= 0 && s.MinP <= 1):
		return device.Filter{}, &SettingError{"min_p", s.MinP, "from 0 to 1"}
	case s.Temperature < device.MinTemperature || s.TopK == 1:
		return device.Filter{TopP: 1}, nil
	}
	return device.Filter{
		Temperature: float32(min(s.Temperature, maxTemperature)),
		TopK:        int32(min(max(s.TopK, 0), math.MaxInt32)),
		TopP:        float32(max(s.TopP, minTopP)),
		MinP:        float32(s.MinP),
	}, nil
}
