package model

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"hunch/internal/device"
)

// check holds the files against the inventory, and gives each module the format that it is stored in. Of their data it
// reads only what decides a format.
func (r *storedReader) check(v inventory) error {
	for _, alias := range slices.Sorted(maps.Keys(v.aliases)) {
		if err := r.settleAlias(v, alias); err != nil {
			return err
		}
	}
	for _, m := range v.matrices {
		check := r.checkMatrix
		if m.stack != nil {
			check = r.checkStack
		}
		if err := check(m); err != nil {
			return err
		}
	}
	for _, vector := range v.vectors {
		for _, part := range vector.parts {
			if _, err := r.expect(part.stored()); err != nil {
				return err
			}
		}
	}
	for _, scale := range v.scales {
		if err := r.readScale(scale); err != nil {
			return err
		}
	}
	for _, factor := range v.factors {
		if err := r.readFactor(factor); err != nil {
			return err
		}
	}
	for _, name := range v.spare {
		r.expected[name] = true
	}
	for _, name := range r.files.Names() {
		if v.multimodal && forImages(name) || v.passesOver != nil && v.passesOver(name) {
			continue
		}
		// Older checkpoints store the rope's frequencies and fairseq's version, which transformers ignores too.
		if !r.expected[name] && !strings.HasSuffix(name, ".rotary_emb.inv_freq") && name != "decoder.version" {
			t, _ := r.files.Tensor(name)
			return fmt.Errorf("%s has the unexpected tensor %s: %s", t.Path(), name, mismatchRemedy)
		}
	}
	return nil
}

func (r *storedReader) checkMatrix(m matrixParameter) error {
	for i := range m.parts {
		if err := r.checkModule(&m.parts[i]); err != nil {
			return err
		}
	}
	if err := m.check(); err != nil {
		return fmt.Errorf("%s: %w", r.dir, err)
	}
	return nil
}

func (r *storedReader) checkModule(part *matrixPart) error {
	if part.pick.source != nil {
		whole := part.unpicked()
		err := r.checkModule(&whole)
		whole.Out, whole.pick = part.Out, part.pick
		*part = whole
		return err
	}
	if _, packed := r.find(part.module + part.packing.names().weights); packed && part.packedGroup != 0 {
		part.Group, part.Reordered = part.packedGroup, part.Reordered || part.packedReordered
	} else if t, _ := r.find(part.module + ".weight"); t.Type == fp8Element && part.fp8 != nil {
		part.MatrixShape = part.fp8.shape(part.In, part.Out)
	}
	if err := part.check(); err != nil {
		return fmt.Errorf("%s: %w", r.dir, err)
	}
	if part.padded = part.padded && !part.Quantised(); part.Type == device.FP8 {
		return r.checkFP8(part)
	}
	for _, want := range part.tensors() {
		if want.name == "" {
			continue
		}
		t, err := r.expect(want)
		if err != nil {
			return err
		}
		if want.element == anyFloat && part.projection == nil {
			part.Type = floatTypes[t.Type]
		}
	}
	if !part.Int4() {
		return nil
	}
	r.allowZeros(part.module + ".bias") // AutoGPTQ gives one to modules that have none
	if t, ok := r.find(part.module + ".weight_shape"); ok {
		r.expected[t.Name] = true // it only repeats what the other shapes say
	}
	return r.readOrder(part)
}

// readOrder sorts a module's inputs by their groups, where the file names a group for each.
func (r *storedReader) readOrder(part *matrixPart) error {
	planned, suffix := part.Reordered, part.packing.names().groups
	want := storedTensor{part.module + suffix, "I32", []int{part.In}}
	if _, stored := r.find(want.name); !planned && (suffix == "" || !stored) {
		return nil
	}
	t, err := r.expect(want)
	if err != nil {
		return err
	}
	if !planned && bytes.Count(t.Data, []byte{0xff}) == len(t.Data) {
		return nil // compressed-tensors' mark for groups that were never assigned
	}
	order, filled := make([]int32, part.In), make([]int, part.In/part.Group)
	for input := range int32(part.In) {
		group := int(binary.LittleEndian.Uint32(t.Data[4*input:]))
		if group >= len(filled) || filled[group] == part.Group {
			return fmt.Errorf("%s: tensor %s does not make groups of %d: %s",
				t.Path(), t.Name, part.Group, mismatchRemedy)
		}
		order[group*part.Group+filled[group]] = input
		filled[group]++
	}
	// An expert that calibration never reached is in order by chance, and must have the shape of the others.
	if part.Reordered = !slices.IsSorted(order) || planned && part.pattern != ""; !part.Reordered {
		return nil
	}
	if !planned {
		return fmt.Errorf("%s: tensor %s is in activation order: set desc_act or actorder in config.json",
			t.Path(), t.Name)
	}
	part.order = order
	return nil
}

// readScale takes the largest of a layer's heads' scales. That saturates nothing more, and since FP8's error is
// relative, it costs the other heads only their smallest values.
func (r *storedReader) readScale(scale scaleParameter) error {
	attention, kind := scale.name[:len(scale.name)-1], scale.name[len(scale.name)-1:]
	t, stored := r.find(scale.name + "_scale")
	if !stored {
		t, stored = r.find(scale.name + "_proj." + kind + "_scale") // ModelOpt's
	}
	if !stored && kind != "q" {
		t, stored = r.find(attention + "kv_scale") // AutoFP8's
	}
	if !stored {
		return nil
	}
	if element, ok := floatTypes[t.Type]; ok && slices.Contains([]int{1, scale.heads}, len(t.Data)/element.Size()) {
		*scale.into = device.Scale(slices.Max(floats(t)))
	}
	if !(*scale.into > 0 && *scale.into <= math.MaxFloat32) {
		return fmt.Errorf("%s: tensor %s is not one positive number, or one for each of %d heads: use a checkpoint "+
			"with such cache scales, or none", t.Path(), t.Name, scale.heads)
	}
	r.expected[t.Name] = true
	r.allowZeros(scale.name + "_zero_point")
	return nil
}

func (r *storedReader) readFactor(factor factorParameter) error {
	t, err := r.expect(storedTensor{factor.tensor, anyFloat, []int{1}})
	if err != nil {
		return err
	}
	value := floats(t)[0]
	if size := max(value, -value); !(size > 0 && size <= math.MaxFloat32) {
		return fmt.Errorf("%s: tensor %s is %g: it must be finite and not 0, so download the file again",
			t.Path(), t.Name, value)
	}
	*factor.into = device.Scale(value)
	return nil
}

// allowZeros accounts for a tensor that adds nothing.
func (r *storedReader) allowZeros(name string) {
	if t, ok := r.find(name); ok && bytes.Count(t.Data, []byte{0}) == len(t.Data) {
		r.expected[t.Name] = true
	}
}
