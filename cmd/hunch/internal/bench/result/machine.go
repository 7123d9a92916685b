package result

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"
)

// Machine begins a Result.Setup with this program and the machine that it runs on.
func Machine(ctx context.Context) map[string]string {
	const unknown = "unknown"
	setup := map[string]string{
		"hunch.version": unknown, "hunch.commit": unknown, "hunch.go": runtime.Version(),
		"machine.system": runtime.GOOS + "/" + runtime.GOARCH, "machine.cpu": cmp.Or(cpuName(ctx), unknown),
		"machine.threads": strconv.Itoa(runtime.GOMAXPROCS(0)), "machine.gpu": "none", "machine.driver": "none",
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		setup["hunch.version"] = cmp.Or(build.Main.Version, unknown)
		stamps := map[string]string{}
		for _, s := range build.Settings {
			stamps[s.Key] = s.Value
		}
		if setup["hunch.commit"] = cmp.Or(stamps["vcs.revision"], unknown); stamps["vcs.modified"] == "true" {
			setup["hunch.commit"] += " with changes"
		}
	}
	gpus := strings.Split(output(ctx, "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"), "\n")
	if name, driver, ok := strings.Cut(gpus[0], ", "); ok {
		setup["machine.gpu"], setup["machine.driver"] = fmt.Sprintf("%d × %s", len(gpus), name), driver
	}
	return setup
}

func cpuName(ctx context.Context) string {
	if runtime.GOOS == "darwin" {
		return output(ctx, "sysctl", "-n", "machdep.cpu.brand_string")
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // without it the name is unknown
	if match := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(info); match != nil {
		return string(match[1])
	}
	return ""
}

// output is empty if the program is missing or fails.
func output(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	text, err := exec.CommandContext(ctx, program, args...).Output()
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(text))
}
