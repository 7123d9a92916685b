//go:build cuda

package cuda

import "hunch/internal/device"

// absentContextBytes is about what opening an H100 takes.
const absentContextBytes = 600 << 20

// absent is a card that exists only to be planned for.
type absent struct {
	*gpu
	total int64
}

// Absent returns an idle H100 with the given memory, without touching a driver. It answers for sizes and can be closed;
// nothing else may be asked of it.
func Absent(total int64) device.Device {
	h100 := hardware{hopper: true, multiprocessors: 132, sharedBytes: 227 << 10}
	return absent{&gpu{hardware: h100, name: "an absent GPU", group: &membership{}}, total}
}

func (a absent) Capacity() (free, total int64, err error) {
	return max(a.total-absentContextBytes, 0), a.total, nil
}

func (absent) Close() error { return nil }
