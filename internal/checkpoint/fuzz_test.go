package checkpoint_test

import "testing"

// fuzzFile requires that a file is refused, or else gives tensors whose data fits their shapes.
func fuzzFile(f *testing.F, file string) {
	f.Fuzz(func(t *testing.T, content string) {
		_, c, err := openFiles(t, map[string]string{file: content})
		if err != nil {
			return
		}
		defer c.Close()
		for _, name := range c.Names() {
			tensor, _ := c.Tensor(name)
			elements := 1
			for _, n := range tensor.Shape {
				elements *= n
			}
			if len(tensor.Data) < elements || len(tensor.Data) > 8*elements {
				t.Errorf("%s has the shape %v and %d bytes", name, tensor.Shape, len(tensor.Data))
			}
		}
	})
}

func FuzzTorchFile(f *testing.F) {
	for _, name := range []string{"archive", "stream", "protocol4"} {
		f.Add(fixture(f, name))
	}
	fuzzFile(f, torchName)
}

func FuzzSafetensors(f *testing.F) {
	f.Add(withTensor("F16", "[2]", "[0,4]", "1234"))
	f.Add(withTensor("I32", "[1,2]", "[0,8]", "12345678"))
	f.Add(withTensor("F32", "[4294967296,4294967296,0]", "[0,0]", ""))
	f.Add(withHeader(`{"__metadata__":{"format":"pt"}}`, ""))
	fuzzFile(f, "model.safetensors")
}
