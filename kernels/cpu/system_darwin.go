package cpu

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func preferHugePages([]byte) {}

func systemMemory() (available, total int64, err error) {
	bytes, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return 0, 0, fmt.Errorf("reading hw.memsize: %w", err)
	}
	// The share of memory that is free or can be reclaimed, in percent.
	level, err := unix.SysctlUint32("kern.memorystatus_level")
	if err != nil {
		return 0, 0, fmt.Errorf("reading kern.memorystatus_level: %w", err)
	}
	return int64(bytes) / 100 * int64(level), int64(bytes), nil
}
