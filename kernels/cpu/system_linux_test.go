package cpu

import (
	"maps"
	"os"
	"testing"
	"testing/fstest"
)

func TestMemoryIsTheTightestOfMachineAndGroups(t *testing.T) {
	for _, c := range []struct {
		name             string
		files            map[string]string
		available, total int64
	}{
		{"no groups", nil, 600 << 10, 1000 << 10},
		{"no limit", map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
			600 << 10, 1000 << 10},
		{"a parent's limit, with cached files", map[string]string{
			"proc/self/cgroup":               "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":   "max\n",
			"sys/fs/cgroup/a/memory.max":     "5000\n",
			"sys/fs/cgroup/a/memory.current": "4000\n",
			"sys/fs/cgroup/a/memory.stat":    "anon 3700\ninactive_file 200\nactive_file 100\n",
		}, 1300, 5000},
		{"version 1, over its limit", map[string]string{
			"proc/self/cgroup":                           "5:cpu:/x\n4:memory:/hidden\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "7000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "7100\n",
		}, 0, 7000},
	} {
		files := map[string]string{"proc/meminfo": "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:  600 kB\n"}
		maps.Copy(files, c.files)
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if available, total, err := memoryUnder(root); available != c.available || total != c.total || err != nil {
			t.Errorf("%s: %d of %d bytes (%v), want %d of %d", c.name, available, total, err, c.available, c.total)
		}
	}
	_, _, err := memoryUnder(fstest.MapFS{})
	wantError(t, err, "mount /proc")
}

func TestALargeBufferIsNotResidentUntilUsed(t *testing.T) {
	resident := func() int64 {
		kilobytes, ok := readNumber(os.DirFS("/"), "proc/self/status", "VmRSS:\t")
		if !ok {
			t.Fatal("/proc/self/status has no VmRSS")
		}
		return kilobytes << 10
	}
	const size = 1 << 30
	d, before := openBackend(t, fastestKernels(), 1), resident()
	d.Write(must(d.Alloc(size))(t), size/2, []byte{1})
	if grown := resident() - before; grown > size/16 {
		t.Errorf("writing one byte made %d resident", grown)
	}
}
