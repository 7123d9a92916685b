package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
	"hunch/internal/ranks"
)

// divisible is a tiny model that 2, 3, 4 and 6 ranks divide. Its one key head is repeated, and its vocabulary is odd.
func divisible(t testing.TB, name string, layers int) string {
	return modeltest.Write(t, name, modeltest.Options{Layers: layers, Padding: 3, Shape: map[string]any{
		"num_attention_heads": 12, "num_key_value_heads": 1, "head_dim": 64, "intermediate_size": 384,
	}})
}

// openDivided opens an engine on ranks that share the test device.
func openDivided(ctx context.Context, t testing.TB, o Options, n int, arrange func(*ranks.Config)) (*Engine, error) {
	o.TensorParallelSize, o.RanksShareGPU = n, true
	on := wrapped()
	on.arrange = arrange
	return openOn(ctx, t, o, on)
}

func inProcesses(c *ranks.Config) { c.Processes = true }

func TestRanksKeepTheOutput(t *testing.T) {
	var requests []Request
	for i := range 6 {
		requests = append(requests, greedy(randomPrompt(i, 10+9*i), 40))
	}
	requests[1].PromptLogprobs = new(1)
	// Log-probabilities after a penalty need the head a second time.
	requests[2].Logprobs, requests[2].FrequencyPenalty = new(1), 0.5
	requests[3].Temperature, requests[3].Seed = new(0.8), new(int64(3))
	requests[4].AllowedTokens = []int32{5, 6} // so that lookup is often right
	requests[5] = held(requests[5], chant)

	for i, c := range []struct {
		ranks                          int
		model, cache, proposer, policy string
		arrange                        func(*ranks.Config)
	}{
		{2, "llama", "auto", "draft", "fixed", inProcesses},
		{2, "llama-awq32", "fp8", "ngram", "fixed", nil},
		{3, "llama-awq32", "auto", "draft", "adaptive", nil},
		{3, "llama", "auto", "ngram", "fixed", nil},
		{3, "llama", "auto", "speculator", "fixed", nil},
		{4, "qwen2", "fp8", "draft", "fixed", nil},
	} {
		if testing.Short() && i >= 2 {
			break
		}
		t.Run(fmt.Sprintf("%d ranks %s %s %s", c.ranks, c.model, c.proposer, c.policy), func(t *testing.T) {
			o := Options{Model: divisible(t, c.model, 3), KVCacheDType: c.cache, MaxNumBatchedTokens: 48}
			want := generate(t, mustOpen(t, o), requests...)

			drafting := o.drafting(c.proposer, 4)
			switch c.proposer {
			case "draft":
				drafting.Speculation.Model = divisible(t, c.model, 2)
			case "speculator":
				drafting.Speculation.Model = modeltest.WriteSpeculator(t, false, modeltest.Options{})
			}
			drafting.Speculation.Policy, drafting.Speculation.LookupMin = c.policy, 1
			drafting.BlockSize, drafting.NumBlocks = 16, 16
			e := must(openDivided(t.Context(), t, drafting, c.ranks, c.arrange))(t)
			// Ranks change the order of sums on every device.
			j := newJudge(t, o)
			j.nearTie = max(j.nearTie, 0.01)
			j.requireEqual(t, requests, overcommit(t, e, requests...), want)

			s := e.Stats()
			drafted := s.Speculation.AcceptedTokens > 0 && s.Speculation.RejectedDrafts > 0
			if s.Preemptions == 0 || c.policy == "fixed" && !drafted {
				t.Errorf("%d preemptions, and %+v", s.Preemptions, s.Speculation)
			}
			t.Logf("%d preemptions; %d of %d drafted tokens accepted",
				s.Preemptions, s.Speculation.AcceptedTokens, s.Speculation.DraftTokens)
		})
	}
}

// Three terms are the fewest whose sum has an order.
func TestDeterministicRanksKeepEveryBit(t *testing.T) {
	requests := mixed(6, 30)
	for i := range requests {
		requests[i].Logprobs = new(1)
	}
	requests[4].AllowedTokens = []int32{5, 6} // so that lookup is often right
	o := Options{Model: divisible(t, "llama-awq32", 2), Deterministic: true, MaxNumBatchedTokens: 48}
	o.Speculation.LookupMin = 1
	e := must(openDivided(t.Context(), t, o.drafting("ngram", 4), 3, nil))(t)
	together := generate(t, e, requests...)
	newJudge(t, o).requireEqual(t, requests, together, oneByOne(t, e, undrafted(requests)...))
	if requireAccepted(t, together...); !e.Info().Deterministic {
		t.Errorf("the engine describes itself as %+v", e.Info())
	}
}

func TestALostRankEndsRequestsAndTheGroup(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			o := Options{Model: divisible(t, "llama", 1), MaxNumBatchedTokens: 16, NumBlocks: 64}
			var follower int
			var sent time.Time
			// After a step, so that the request is open and the next pass waits for the rank.
			o.OnStep = func(StepReport) {
				if sent.IsZero() {
					sent = time.Now()
					_ = syscall.Kill(follower, signal) // the request would succeed otherwise
				}
			}
			e := must(openDivided(t.Context(), t, o, 2, inProcesses))(t)
			follower = e.followers.group.ProcessIDs()[0]

			stream := submit(t.Context(), t, e, greedy(randomPrompt(0, 9), 1000))
			var err error
			for err == nil {
				_, err = stream.Next()
			}
			// The device may notice before the group does, and NCCL names no rank.
			if !strings.Contains(err.Error(), "rank 1") && !strings.Contains(err.Error(), "NCCL") || e.Err() == nil {
				t.Errorf("the request ended with %v, and the engine has %v", err, e.Err())
			}
			t.Logf("after %v: %v; closing gives %v", time.Since(sent), err, e.Close())
			for syscall.Kill(follower, 0) == nil && time.Since(sent) < time.Minute {
				time.Sleep(10 * time.Millisecond)
			}
			if t.Logf("the follower is gone after %v", time.Since(sent)); time.Since(sent) > 10*time.Second {
				t.Error("that is too late")
			}
		})
	}
}

// A rank that waits inside NCCL cannot be interrupted.
func TestOpenEndsThoughRankZeroIsStuck(t *testing.T) {
	stuck := make(chan struct{})
	defer close(stuck)
	o := Options{Model: divisible(t, "llama", 1)}
	for want, failure := range map[string]error{"rank 1 failed: no memory": errors.New("no memory"), "canceled": nil} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := openDivided(ctx, t, o, 2, func(c *ranks.Config) {
			c.Processes, c.Join = false, func(seat ranks.Seat) (device.Device, error) {
				if seat.Rank == 1 && failure != nil {
					return nil, failure
				} else if seat.Rank == 1 {
					cancel()
				}
				<-stuck
				return nil, errors.New("released")
			}
		})
		if cancel(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and should have %q", err, want)
		}
	}
}

// seatedCard is a simulated GPU in a group. Collectives take no time.
type seatedCard struct {
	*card
	links []io.ReadWriteCloser
	leads bool
	ranks int
}

// Broadcast keeps the ranks in step.
func (c seatedCard) Broadcast(device.Buffer, int64) {
	for _, link := range c.links {
		if c.leads {
			_, _ = link.Write([]byte{0}) // it fails only once the group has ended
		} else {
			_, _ = link.Read(make([]byte, 1))
		}
	}
}

func (c seatedCard) Info() device.Info {
	info := c.card.Info()
	info.Ranks = c.ranks
	return info
}

func seated(cards []*card) backend {
	return backend{arrange: func(c *ranks.Config) {
		c.Processes = false
		c.Join = func(seat ranks.Seat) (device.Device, error) {
			return seatedCard{cards[seat.Rank], seat.Links, seat.Rank == 0, seat.Size}, nil
		}
	}}
}

func TestTheCacheFitsTheFullestGPU(t *testing.T) {
	const total = 1 << 31
	// onCards has another process hold some of rank 2's GPU, and returns what each rank allocated.
	onCards := func(held int64, blocks int) (Info, [3]int64, error) {
		o := Options{
			Model: divisible(t, "llama", 3), LoadFormat: "dummy", TensorParallelSize: 3, NumBlocks: blocks,
			MaxNumSeqs: 2048, BlockSize: 32, Device: "cpu",
		}
		cards := []*card{newCard(h100, total), newCard(h100, total), newCard(h100, total)}
		cards[2].allocated = held
		e, err := open(t.Context(), o, seated(cards))
		if err != nil {
			return Info{}, [3]int64{}, err
		}
		err = e.Close()
		return e.Info(), [3]int64{cards[0].allocated, cards[1].allocated, cards[2].allocated - held}, err
	}

	even, used, err := onCards(0, 0)
	if err != nil || used[0] > total*9/10 || used[0] < total*9/10-2*memory.MinGraphBytes || used[1] > used[0] {
		t.Fatalf("on equal GPUs the ranks took %v, with the error %v", used, err)
	}
	uneven, used, err := onCards(total*3/4, 0)
	if left := total/4 - used[2]; err != nil || left < memory.MinGraphBytes || left > 2*memory.MinGraphBytes ||
		used[1] != used[2] {
		t.Errorf("with %d blocks in place of %d the ranks took %v, with the error %v",
			uneven.NumBlocks, even.NumBlocks, used, err)
	}
	if _, _, err := onCards(total*3/4, even.NumBlocks); err == nil || !strings.Contains(err.Error(), "rank 2 has") {
		t.Errorf("a cache that rank 2 cannot hold gives %v", err)
	}
}

func TestThePlanOfEachRankIsWhatItAllocates(t *testing.T) {
	const total = 1 << 31
	o := Options{Model: divisible(t, "llama", 3), LoadFormat: "dummy", TensorParallelSize: 2, Device: "cpu"}
	o = o.drafting(divisible(t, "llama", 1), 4)
	plan := must(planOn(t.Context(), o, PlanOptions{}, only(newCard(h100, total))))(t)
	cards := []*card{newCard(h100, total), newCard(h100, total)}
	if err := must(open(t.Context(), o, seated(cards)))(t).Close(); err != nil {
		t.Fatal(err)
	}
	for rank, planned := range []int64{
		plan.Weights + plan.DraftWeights + plan.Working + plan.Cache, plan.Weights + plan.OtherWorking + plan.OtherCache,
	} {
		// A simulated card takes nothing for graphs.
		if got := cards[rank].allocated; math.Abs(float64(got)/float64(planned-memory.MinGraphBytes)-1) > 0.01 {
			t.Errorf("rank %d allocated %d bytes under the plan %+v", rank, got, plan)
		}
	}
}

func TestSizesThatCannotWorkAreRefused(t *testing.T) {
	o := Options{Model: divisible(t, "llama", 1)}
	broken := Options{Model: divisible(t, "llama", 1)}
	if err := os.Remove(filepath.Join(broken.Model, "model.safetensors")); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		Options
		ranks int
		want  string
	}{
		{o, 5, "--tensor-parallel-size 5: 5 ranks do not divide the model's 12 attention heads: use one of the sizes " +
			"[1 2 3 4 6 12]"},
		{o, -1, "it must be from 1 to 64"},
		{broken, 2, broken.Model},
	} {
		_, err := openDivided(t.Context(), t, c.Options, c.ranks, func(c *ranks.Config) {
			c.Device, c.Processes = "cpu", false
		})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("the error is %v, and should have %q", err, c.want)
		}
	}
}
