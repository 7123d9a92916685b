package model

import (
	"fmt"

	"hunch/internal/device"
)

// passes runs one list of operations on batches of any size: from a graph where the batch is small enough for one.
type passes struct {
	dev       device.Device
	cache     device.Cache
	body      func(rows int)
	maxRows   int
	graphRows int
	graphs    map[int]device.Graph // by rows
}

// record makes a graph of body for each bucket of up to maxRows live rows.
func record(dev device.Device, cache device.Cache, maxRows int, body func(rows int)) (p passes, err error) {
	p = passes{dev, cache, body, maxRows, dev.Info().GraphRows, map[int]device.Graph{}}
	for _, live := range Buckets(dev.Info(), maxRows) {
		rows := Bucket(live, p.graphRows)
		if p.graphs[rows], err = dev.Record(func() { body(rows) }); err != nil {
			return p, fmt.Errorf("recording a pass of %d rows: %w", rows, err)
		}
	}
	return p, nil
}

func (p *passes) batch(sequences []device.Sequence) device.Batch {
	batch := device.Batch{Sequences: sequences, Cache: p.cache}
	batch.Rows = Bucket(batch.LiveRows(), p.graphRows)
	return batch
}

func (p *passes) run(sequences []device.Sequence) {
	batch := p.batch(sequences)
	p.dev.SetBatch(batch)
	if graph, ok := p.graphs[batch.Rows]; ok {
		p.dev.Replay(graph)
	} else {
		p.body(batch.Rows)
	}
}

// rehearse gives forward a batch for every graph and the largest pass, on a device that allocates at first use. They
// overwrite the first blocks of the cache, of which they may use so many.
func (p *passes) rehearse(blocks int, forward func([]device.Sequence)) {
	info := p.dev.Info()
	if info.GraphCallBytes == 0 {
		return
	}
	paging := p.cache.Paging()
	length := min(p.maxRows, paging.Longest(blocks, p.maxRows))
	solo := paging.Solo(length, p.maxRows)
	for _, rows := range append(Buckets(info, p.maxRows), p.maxRows) {
		forward([]device.Sequence{solo(0, min(rows, length))})
	}
}
