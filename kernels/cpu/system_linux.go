package cpu

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a stream of weights a page walk every 4 KB. It is only advice, so it may fail.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }

func systemMemory() (available, total int64, err error) { return memoryUnder(os.DirFS("/")) }

// controller names the files of one version of the cgroup memory controller.
type controller struct {
	name, mount, limit, usage, statPrefix string
}

var controllers = []controller{
	{"", "sys/fs/cgroup", "memory.max", "memory.current", ""},
	{"memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
}

// memoryUnder takes the tightest of the machine and of every cgroup around the process.
func memoryUnder(root fs.FS) (available, total int64, err error) {
	total, hasTotal := readNumber(root, "proc/meminfo", "MemTotal:")
	available, hasAvailable := readNumber(root, "proc/meminfo", "MemAvailable:")
	if !hasTotal || !hasAvailable {
		return 0, 0, errors.New("/proc/meminfo does not give MemTotal and MemAvailable: mount /proc")
	}
	available, total = available<<10, total<<10

	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // absent without cgroups
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3) // number, controller, path
		for _, c := range controllers {
			if len(fields) != 3 || fields[1] != c.name {
				continue
			}
			for dir := path.Join(c.mount, path.Clean("/"+fields[2])); len(dir) >= len(c.mount); dir = path.Dir(dir) {
				if room, limit, ok := c.read(root, dir); ok {
					available, total = min(available, room), min(total, limit)
				}
			}
		}
	}
	return available, total, nil
}

// read counts cached files as room, as MemAvailable does: a checkpoint that was just read fills the group with them.
func (c controller) read(root fs.FS, dir string) (room, limit int64, ok bool) {
	limit, ok = readNumber(root, path.Join(dir, c.limit), "")
	used, _ := readNumber(root, path.Join(dir, c.usage), "")
	for _, list := range []string{"active_file ", "inactive_file "} {
		cached, _ := readNumber(root, path.Join(dir, "memory.stat"), c.statPrefix+list)
		used -= cached
	}
	return max(limit-max(used, 0), 0), limit, ok
}

// readNumber returns the number that follows label at the start of a line.
func readNumber(root fs.FS, file, label string) (int64, bool) {
	text, _ := fs.ReadFile(root, file) // a missing file has no such line
	for line := range strings.Lines(string(text)) {
		if rest, found := strings.CutPrefix(line, label); found {
			word, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(word, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
