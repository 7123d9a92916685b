package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hunch/engine"
	"hunch/server"
)

// What no request may cost on two cores.
const (
	mostAddedMB  = 400
	longestStall = 500 * time.Millisecond
)

// stepTime is added to each step. Without it the tiny model would spend a core on the watched stream, and soon end it.
const stepTime = 5 * time.Millisecond

// roleVariable makes a copy of the test program one of these. In processes of their own, the server's memory is not
// mixed with its clients', and the watcher does not wait among the goroutines that make the load.
const roleVariable = "HUNCH_TEST_ROLE"

// A role prints a line when it is ready, and works until its input ends.
var roles = map[string]func(argument string) error{"server": serveMetered, "watcher": watchStream}

type meteredSetup struct {
	Model         string
	Slots         int
	ClientTimeout time.Duration
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv(roleVariable)]; role == nil {
		m.Run()
	} else if err := role(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// startRole returns a role's process, its first line, and a function that ends it and returns what else it printed.
func startRole(b *testing.B, role, argument string) (pid int, ready string, finish func() string) {
	b.Helper()
	process := exec.CommandContext(b.Context(), os.Args[0], argument)
	process.Env, process.Stderr = append(os.Environ(), roleVariable+"="+role, "GOMAXPROCS=2"), os.Stderr
	input, err := process.StdinPipe()
	check(b, err)
	output, err := process.StdoutPipe()
	check(b, err)
	check(b, process.Start())
	_, err = fmt.Fscanln(output, &ready)
	check(b, err)
	return process.Process.Pid, ready, func() string {
		input.Close()
		rest, err := io.ReadAll(output)
		check(b, errors.Join(err, process.Wait()))
		return strings.TrimSpace(string(rest))
	}
}

// serveMetered prints its URL first.
func serveMetered(encoded string) error {
	var setup meteredSetup
	if err := json.Unmarshal([]byte(encoded), &setup); err != nil {
		return err
	}
	e, err := engine.Open(context.Background(), engine.Options{
		Model: setup.Model, Device: "cpu", MaxNumSeqs: setup.Slots, BlockSize: 16, NumBlocks: 4 * costContext / 16,
		// On a CPU a longer chunk of prefill would be a stall of its own, which is the model's and not the host's.
		MaxNumBatchedTokens: 256,
		Speculation:         engine.Speculation{Model: "ngram"},
		OnStep:              func(engine.StepReport) { time.Sleep(stepTime) },
	})
	if err != nil {
		return err
	}
	options := hermesServer
	options.ClientTimeout = setup.ClientTimeout
	options.MaxConcurrentRequests = server.DefaultMaxConcurrentRequests + 1 // for the watched stream
	fmt.Println(httptest.NewServer(server.New(e, options)).URL)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// watchStream reads an endless stream, and at last prints the longest time between two of its chunks.
func watchStream(url string) error {
	body := fmt.Sprintf(`{"prompt":"Q","max_tokens":%d,"ignore_eos":true,"stream":true,`, costContext-1) +
		`"num_speculative_tokens":0}`
	stream, err := http.Post(url+completions, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer stream.Body.Close()
	var inputEnded atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // A failure ends it too.
		inputEnded.Store(true)
	}()
	var last time.Time
	var longest time.Duration
	lines := bufio.NewScanner(stream.Body)
	// A blank line follows each chunk.
	for ; lines.Scan() && strings.Contains(lines.Text(), `"choices"`) && lines.Scan(); last = time.Now() {
		if last.IsZero() {
			fmt.Println("watching")
		} else if longest = max(longest, time.Since(last)); inputEnded.Load() {
			fmt.Println(longest)
			return nil
		}
	}
	return fmt.Errorf("the watched stream ended early: %s", lines.Text())
}

// megabytes reads a figure of a process's status: VmRSS for its resident memory, or VmHWM for the peak of that.
func megabytes(b *testing.B, pid int, name string) float64 {
	b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check(b, err)
	_, figure, _ := strings.Cut(string(status), name+":")
	var kibibytes float64
	_, err = fmt.Sscan(figure, &kibibytes)
	check(b, err)
	return kibibytes * 1024 / 1e6
}

// measure puts a load on a fresh server, and fails if that costs too much.
func measure(b *testing.B, setup meteredSetup, load func(caller)) {
	b.Helper()
	var added float64
	var stall time.Duration
	for b.Loop() {
		b.StopTimer()
		pid, url, stopServer := startRole(b, "server", encode(b, setup))
		_, _, stopWatcher := startRole(b, "watcher", url)
		before := megabytes(b, pid, "VmRSS")
		b.StartTimer()
		load(caller{url, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: burst}}})
		b.StopTimer()
		longest, err := time.ParseDuration(stopWatcher())
		check(b, err)
		stall, added = max(stall, longest), max(added, megabytes(b, pid, "VmHWM")-before)
		stopServer()
		b.StartTimer()
	}
	b.ReportMetric(added, "added-MB")
	b.ReportMetric(stall.Seconds(), "stall-s")
	if added > mostAddedMB || stall > longestStall {
		b.Errorf("over the bar of %d MB and %v: it added %.0f MB, and another stream stalled for %v",
			mostAddedMB, longestStall, added, stall.Round(time.Millisecond))
	}
}
