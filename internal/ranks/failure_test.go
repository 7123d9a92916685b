package ranks

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"hunch/internal/device"
	"hunch/internal/model"
)

const testPatience = 2 * time.Second

func (r *rig) decode() error {
	_, err := r.pass([]int32{1}, device.Sequence{Count: 1, Blocks: []int32{0}})
	return err
}

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, and should have %q", err, want)
	}
}

func (r *rig) requireAllGone(t *testing.T) {
	t.Helper()
	for _, follower := range r.group.followers {
		select {
		case <-follower.exited:
		case <-time.After(time.Minute):
			t.Errorf("rank %d is still there", follower.rank)
		}
	}
}

func TestALostProcessEndsTheGroup(t *testing.T) {
	dir := widened(t, "llama", 3, 6, 3)
	for name, c := range map[string]struct {
		signal syscall.Signal
		busy   bool
		want   string
	}{
		"killed while idle":  {syscall.SIGKILL, false, "rank 2 "},
		"killed in a pass":   {syscall.SIGKILL, true, "rank 2 "},
		"stopped while idle": {syscall.SIGSTOP, false, "rank 2 has hung"},
		"stopped in a pass":  {syscall.SIGSTOP, true, "rank 2 has hung"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := open(t, Config{Size: 3, Processes: true, Patience: testPatience}, dir, device.F16)
			check(t, r.decode())
			check(t, syscall.Kill(r.group.ProcessIDs()[1], c.signal))
			for c.busy && r.decode() == nil {
				continue
			}
			requireError(t, r.failure(t), c.want)
			r.requireAllGone(t)
			requireError(t, r.decode(), "rank ")
		})
	}
}

func TestFollowersOutlastIdlenessAndSignalsToTheWholeJob(t *testing.T) {
	t.Parallel()
	r := open(t, Config{Size: 2, Processes: true, Patience: testPatience}, widened(t, "llama", 2, 4, 4), device.F16)
	check(t, syscall.Kill(r.group.ProcessIDs()[0], syscall.SIGINT))
	check(t, syscall.Kill(r.group.ProcessIDs()[0], syscall.SIGTERM))
	time.Sleep(testPatience + 5*tick)
	check(t, r.decode())
	r.group.Close()
	if r.requireAllGone(t); len(r.failed) > 0 {
		t.Errorf("closing counted as the failure %v", <-r.failed)
	}
}

// faulty is a device on which a pass goes wrong once it is armed.
type faulty struct {
	device.Device
	armed   *atomic.Bool
	fault   func(f faulty)
	aborted chan struct{}
}

func (f faulty) Replay(g device.Graph) {
	if f.armed.Load() {
		f.fault(f)
	}
	f.Device.Replay(g)
}

func (f faulty) Abort(cause error) {
	f.Device.Abort(cause)
	close(f.aborted)
}

func TestAFaultyDeviceEndsTheGroup(t *testing.T) {
	dir := widened(t, "llama", 3, 6, 3)
	hang := func(f faulty) { <-f.aborted }
	for name, c := range map[string]struct {
		rank  int
		fault func(f faulty)
		want  string
	}{
		"a follower hangs":  {2, hang, "a device has hung"},
		"rank 0 hangs":      {0, hang, "a device has hung"},
		"a follower fails":  {1, func(f faulty) { f.Write(nil, 0, nil) }, "rank 1 failed: cpu: Write"},
		"a follower panics": {2, func(faulty) { panic("a bug") }, "rank 2 failed: an internal error occurred: a bug"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var armed atomic.Bool
			r := open(t, Config{Size: 3, Patience: testPatience, Join: func(seat Seat) (device.Device, error) {
				member, err := joinCPU(seat)
				if err == nil && seat.Rank == c.rank {
					member = faulty{member, &armed, c.fault, make(chan struct{})}
				}
				return member, err
			}}, dir, device.F16)
			for range 20 { // from which the group learns how long a pass takes
				check(t, r.decode())
			}
			armed.Store(true)
			requireError(t, r.decode(), "")
			requireError(t, r.failure(t), c.want)
			r.requireAllGone(t)
		})
	}
}

func TestAFollowerThatCannotStartSaysWhy(t *testing.T) {
	r := join(t, Config{Size: 2, Processes: true})
	missing := filepath.Join(t.TempDir(), "missing")
	r.group.Load(Load{Dir: missing}, model.Config{})
	_, err := r.group.Loaded()
	requireError(t, err, "rank 1 failed: "+missing)

	// On a GPU rank 0 waits for the others while it opens its device.
	failed := make(chan error, 1)
	report := func(err error) { failed <- err }
	g := must(Start(Config{Size: 2, Failed: report, Join: func(seat Seat) (device.Device, error) {
		if seat.Rank == 0 {
			_, err := seat.Links[0].Read(make([]byte, 1))
			return nil, err
		}
		return nil, errors.New("out of memory")
	}}))(t)
	defer g.Close()
	_, err = g.Join()
	requireError(t, err, "rank 1 failed: out of memory")
	requireError(t, <-failed, "rank 1 failed: out of memory")
}

const parentVariable = "HUNCH_TEST_PARENT"

// beParent starts a group, prints its processes, and waits to be killed.
func beParent() {
	g, err := Start(Config{Size: 3, Processes: true, Join: joinCPU, Failed: func(error) {}})
	if err == nil {
		_, err = g.Join()
	}
	if err == nil {
		fmt.Println(g.ProcessIDs()[0], g.ProcessIDs()[1])
		_, _ = io.Copy(io.Discard, os.Stdin) // which ends if the test does
	}
	os.Exit(1)
}

func TestKillingTheParentLeavesNoProcess(t *testing.T) {
	parent := exec.Command(must(os.Executable())(t))
	parent.Env = append(os.Environ(), parentVariable+"=1")
	// Followers inherit their parent's standard error, so it ends when the last of them does.
	output, inherited, err := os.Pipe()
	check(t, err)
	defer output.Close()
	parent.Stdout, parent.Stderr = inherited, inherited
	defer must(parent.StdinPipe())(t).Close()
	check(t, errors.Join(parent.Start(), inherited.Close(), output.SetDeadline(time.Now().Add(time.Minute))))

	var running, stopped int
	lines := bufio.NewReader(output)
	must(fmt.Fscanln(lines, &running, &stopped))(t)
	if runtime.GOOS == "linux" {
		check(t, syscall.Kill(stopped, syscall.SIGSTOP))
	}
	check(t, parent.Process.Kill())
	requireError(t, parent.Wait(), "killed")
	if _, err := io.Copy(io.Discard, lines); err != nil {
		t.Errorf("a follower is still there: %v", errors.Join(err,
			syscall.Kill(running, syscall.SIGKILL), syscall.Kill(stopped, syscall.SIGKILL)))
	}
}

func TestPatienceGrowsWithThePass(t *testing.T) {
	// waited is how long a follower that answers may be behind with an order.
	waited := func(work float64) (d time.Duration) {
		w := newWatch(1)
		w.arm(5 * time.Second)
		w.learn(1e9, 10*time.Millisecond)
		w.learn(1e12, time.Second)
		for w.expect(order{work, true}); w.tick() == nil; d += tick {
			w.heard(0)
		}
		return d
	}
	// Ten times the larger pass should take 10 seconds.
	if short, long := waited(1e9), waited(1e13); short.Round(time.Second) != 5*time.Second ||
		long.Round(time.Second) != slack*10*time.Second {
		t.Errorf("the limits are %v and %v", short, long)
	}
}
