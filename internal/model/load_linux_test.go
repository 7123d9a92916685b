package model

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

var loadLayers = flag.Int("load.layers", 80, "layers of BenchmarkLoad's checkpoint: 4.2 GB, and 0.44 GB for each")

// BenchmarkLoad writes a random checkpoint of the 70B's shape to TMPDIR, and loads it from the page cache. The same
// bytes then load as GPTQ in activation order, which the host has to repack.
func BenchmarkLoad(b *testing.B) {
	c, dir := must(ReadConfig(testdata+"shapes/llama-3.3-70b-awq"))(b), b.TempDir()
	c.Layers = *loadLayers
	size := writeShards(b, dir, c, true)
	for _, name := range []string{"AWQ", "GPTQ"} {
		if name == "GPTQ" {
			c.Int4 = &Int4{Packing: GPTQ, Group: c.Int4.Group, Reordered: true}
			writeShards(b, dir, c, false)
		}
		b.Run(name, func(b *testing.B) {
			debug.FreeOSMemory()
			dev, peak := modeltest.OpenDevice(b), 0
			progress := func(_, _ int64) { peak = max(peak, unmappedKiB(b)) }
			b.SetBytes(size)
			for b.Loop() { // a device frees nothing, so this takes -benchtime 1x
				must(Load(b.Context(), dev, c, Checkpoint(dir), Options{MaxRows: 1, Progress: progress}))(b)
			}
			b.ReportMetric(float64(size)/1e9, "GB")
			b.ReportMetric(float64(peak)*1024/1e9, "host-GB")
		})
	}
}

// unmappedKiB is the process's resident memory, less mapped files.
func unmappedKiB(b *testing.B) (kib int) {
	_, field, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))(b)), "RssAnon:")
	must(fmt.Sscan(field, &kib))(b)
	return kib
}

// writeShards writes a file for each matrix, with the vectors in the first. Without weights it writes only headers and
// groups, around the weights that are there.
func writeShards(b *testing.B, dir string, c Config, weights bool) (size int64) {
	const headerBytes = 32 << 10
	v, index, random := c.inventory(), map[string]string{}, NewRandom(1)
	var writers errgroup.Group
	writers.SetLimit(8)
	for i, m := range v.matrices {
		file, header, at := fmt.Sprintf("%d.safetensors", i), object{}, 0
		pieces := map[int][]byte{} // by offset
		add := func(t storedTensor, element string, write bool, data ...[]byte) {
			begin := at
			for _, piece := range data {
				if write {
					pieces[8+headerBytes+at] = piece
				}
				at += len(piece)
			}
			header[t.name] = object{"dtype": element, "shape": t.shape, "data_offsets": []int{begin, at}}
			index[t.name] = file
		}
		for _, part := range m.parts {
			if t := part.tensors(); part.Int4() {
				data := random.Matrix(part.MatrixShape)
				add(t[0], "I32", weights, data.Weights)
				add(t[1], "I32", weights, data.Zeros)
				add(t[2], "F16", weights, data.Scales)
			} else {
				var rows [][]byte
				for _, data := range random.Parts(part.MatrixShape) {
					rows = append(rows, data.Weights)
				}
				add(t[0], "F16", weights, rows...)
			}
		}
		for _, part := range m.parts {
			if part.Reordered {
				add(storedTensor{name: part.module + ".g_idx", shape: []int{part.In}}, "I32", true, randomGroups(part))
			}
		}
		for j := 0; i == 0 && j < len(v.vectors); j++ {
			part := v.vectors[j].parts[0]
			add(part.stored(), "F32", true, make([]byte, 4*part.size))
		}
		text := must(json.Marshal(header))(b)
		pieces[0] = append(binary.LittleEndian.AppendUint64(nil, headerBytes), text...)
		pieces[len(pieces[0])] = bytes.Repeat([]byte(" "), headerBytes-len(text))
		size += int64(at)
		writers.Go(func() error { return writePieces(filepath.Join(dir, file), pieces) })
	}
	if err := writers.Wait(); err != nil {
		b.Fatal(err)
	}
	modeltest.WriteJSON(b, dir, "model.safetensors.index.json", object{"weight_map": index})
	return size
}

func randomGroups(part matrixPart) []byte {
	groups := randomOrder(part.In)
	for i := range groups {
		groups[i] /= int32(part.Group)
	}
	return device.Bytes(groups)
}

func writePieces(path string, pieces map[int][]byte) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	for offset, piece := range pieces {
		if _, err := f.WriteAt(piece, int64(offset)); err != nil {
			return err
		}
	}
	return nil
}
