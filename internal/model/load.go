package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// Source is where weights come from: [Checkpoint] or [Dummy].
type Source interface {
	// open fails, before any data is read, unless the source can supply exactly the inventory. It may correct the
	// formats that the inventory expects.
	open(v inventory) (reader, error)
}

// reader hands out one rank's share of each parameter.
type reader interface {
	// matrix's result is valid until the next release. Only a vocabulary may come in more than one piece.
	matrix(part matrixPart, shard checkpoint.Shard) ([]device.HostMatrix, error)
	vector(part vectorPart, shard checkpoint.Shard) ([]float32, error)
	release()
	close() error
}

// Options configure Load.
type Options struct {
	// MaxRows is the most tokens of one Forward.
	MaxRows  int
	Progress Progress
	// Followers is set on rank 0 of a split model.
	Followers Followers
}

// Progress, if set, is told after each matrix how many bytes of them are on the device.
type Progress func(done, total int64)

// Load puts a model on the device. It allocates Config.WeightBytes and Config.ActivationBytes, which stay until the
// device is closed, even after a failure. A tied model whose files have a head of their own takes that too.
func Load(ctx context.Context, dev device.Device, c Config, source Source, opts Options) (_ *Model, err error) {
	if opts.MaxRows < 1 {
		return nil, fmt.Errorf("a model needs room for at least 1 row, not %d", opts.MaxRows)
	}
	ranks, err := newGroup(dev, c, opts.Followers)
	if err != nil {
		return nil, err
	}
	v := c.inventory()
	if err = v.load(ctx, dev, source, opts.Progress); errors.Is(err, errUntied) {
		// As in transformers, the files win. Nothing has been allocated yet.
		c.Tied = false
		v = c.inventory()
		err = v.load(ctx, dev, source, opts.Progress)
	}
	if err != nil {
		return nil, err
	}
	m := &Model{config: c, dev: dev, maxRows: opts.MaxRows, graphRows: dev.Info().GraphRows, weights: *v.weights}
	if m.group = ranks; m.head == nil {
		m.head = m.table
	}
	if err := allocate(dev, m.buffers(c, dev.Info(), opts.MaxRows), opts.MaxRows); err != nil {
		return nil, err
	}
	if err := dev.Sync(); err != nil {
		return nil, err
	}
	return m, nil
}

// loader copies one rank's parameters to its device.
type loader struct {
	dev    device.Device
	reader reader
}

func (v inventory) load(ctx context.Context, dev device.Device, source Source, progress Progress) (err error) {
	l := loader{dev: dev}
	if l.reader, err = source.open(v); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.reader.close()) }()

	done, total := int64(0), v.matrixBytes(l.dev)
	for _, m := range v.matrices {
		if err := ctx.Err(); err != nil {
			return err
		}
		if m.stack != nil {
			err = l.stack(ctx, m)
		} else {
			*m.into, err = l.matrix(m)
		}
		if err != nil {
			return fmt.Errorf("loading %s: %w", m.parts[0].module, err)
		}
		done += m.bytes(l.dev)
		if progress != nil {
			progress(done, total)
		}
	}
	for _, vector := range v.vectors {
		if *vector.into, err = l.vector(vector); err != nil {
			return fmt.Errorf("loading %s: %w", vector.parts[0].tensor, err)
		}
	}
	for _, c := range v.constants {
		if *c.into, err = upload(dev, c.values); err != nil {
			return fmt.Errorf("allocating the constants of attention: %w", err)
		}
	}
	return nil
}

func (l loader) matrix(m matrixParameter) (device.Matrix, error) {
	defer l.reader.release()
	parts, err := l.parts(m)
	switch {
	case err != nil:
		return nil, err
	case m.gated:
		return l.dev.NewGatedMatrix(parts[0], parts[1])
	}
	return l.dev.NewMatrix(parts...)
}

// parts are valid until the reader's next release.
func (l loader) parts(m matrixParameter) (parts []device.HostMatrix, _ error) {
	for _, part := range m.parts {
		read := part.read
		if m.toFP8 && !part.Quantised() {
			read = part.readAsFP8
		}
		pieces, err := read(l.reader)
		if err != nil {
			return nil, err
		}
		parts = append(parts, pieces...)
	}
	for i := range parts {
		if m.quantize {
			parts[i] = quantize(parts[i])
		}
		parts[i].FP8Inputs = m.shape().FP8Inputs
	}
	return parts, nil
}

func (l loader) vector(v vectorParameter) (device.Buffer, error) {
	defer l.reader.release()
	var joined []float32
	for _, part := range v.parts {
		values, err := l.reader.vector(part, cmp.Or(part.shard, wholeShard))
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			joined = append(joined, part.factor.Factor()*value+part.offset)
		}
	}
	return upload(l.dev, joined)
}

func upload(dev device.Device, values []float32) (device.Buffer, error) {
	data := device.Bytes(values)
	buffer, err := dev.Alloc(int64(len(data)))
	if err != nil {
		return nil, err
	}
	dev.Write(buffer, 0, data)
	return buffer, nil
}

// share is the shape of one rank's part of the matrix.
func (p matrixPart) share(shard checkpoint.Shard) device.MatrixShape {
	shape := p.MatrixShape
	switch p.split {
	case byOutputs:
		shape.Out /= shard.Size
	case byInputs:
		shape.In /= shard.Size
		if p.Group == p.In {
			shape.Group = shape.In
		}
	case replicated:
	}
	return shape
}

func allocate(dev device.Device, buffers []sizedBuffer, maxRows int) (err error) {
	for _, b := range buffers {
		if *b.into, err = dev.Alloc(b.bytes); err != nil {
			return fmt.Errorf("allocating activations for %d rows: %w", maxRows, err)
		}
	}
	return nil
}
