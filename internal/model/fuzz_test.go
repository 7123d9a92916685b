package model

import (
	"os"
	"path/filepath"
	"testing"

	"hunch/internal/device"
)

// A configuration that is accepted must describe a model that a device can hold.
func FuzzConfig(f *testing.F) {
	seeds, err := filepath.Glob("modeltest/configs/*.json")
	if err != nil || len(seeds) == 0 {
		f.Fatalf("no configurations to start from: %v", err)
	}
	for _, path := range seeds {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "config.json"), text, 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := ReadConfig(dir)
		if err != nil {
			return
		}
		shape, info := c.CacheShape(device.FP8), device.Info{Activation: device.F16}
		if err := shape.Check(); err != nil {
			t.Error(err)
		}
		limits := c.Limits(info, 16)
		if shape.TokenBytes() <= 0 || c.ActivationBytes(info, 16) <= 0 || limits.Width <= 0 || limits.Vocabulary <= 0 {
			t.Errorf("%+v has a size that is not positive", c)
		}
	})
}
