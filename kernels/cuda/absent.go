package cuda

import "hunch/internal/device"

// absentContextBytes is about what opening an H100 takes.
const absentContextBytes = 600 << 20

// absent is a card that exists only to be planned for.
type absent struct {
	device.Device // nil
	card          hardware
	total         int64
}

// Absent returns an idle H100 with the given memory, in any build. It answers for sizes and can be closed; nothing else
// may be asked of it.
func Absent(total int64, invariant bool) device.Device {
	card := hardware{hopper: true, multiprocessors: 132, sharedBytes: 227 << 10, invariant: invariant}
	return absent{card: card, total: total}
}

func (a absent) Info() device.Info { return a.card.info("an absent GPU", 0) }

func (a absent) Capacity() (free, total int64, err error) {
	return max(a.total-absentContextBytes, 0), a.total, nil
}

func (a absent) MatrixBytes(s device.MatrixShape) int64 { return a.card.MatrixBytes(s) }
func (a absent) StackBytes(s device.StackShape) int64   { return a.card.StackBytes(s) }
func (a absent) ScratchBytes(l device.Limits) int64     { return a.card.scratchBytes(l, 0) }
func (absent) Close() error                             { return nil }
