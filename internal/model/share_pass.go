package model

import (
	"errors"

	"hunch/internal/device"
)

// Followers are the other ranks of a split model, as rank 0 sees them. They are told of each call before it is
// enqueued, and make the same one.
type Followers interface {
	Forward(sequences []device.Sequence)
	Logits(rows []int32)
}

// group is what a split model has beyond a whole one. Its zero value does nothing.
type group struct {
	member    device.Group
	followers Followers // on rank 0
	// vocabulary is Head.Sliced.
	vocabulary int
}

func newGroup(dev device.Device, c Config, followers Followers) (group, error) {
	if !c.split() {
		return group{}, nil
	}
	if dev.Info().Ranks < 2 {
		return group{}, errors.New("a rank's share of a model needs a device that is a member of a group")
	}
	return group{dev, followers, c.Vocabulary}, nil
}

// forward gives every rank the pass's token ids. They go from device to device, because drafts never reach the host.
func (g group) forward(sequences []device.Sequence, tokens device.Buffer) {
	if g.member == nil {
		return
	}
	if g.followers != nil {
		g.followers.Forward(sequences)
	}
	slots := 0
	for _, s := range sequences {
		slots = max(slots, s.Slot+s.Count)
	}
	g.member.Broadcast(tokens, 4*int64(slots))
}

func (g group) logits(rows []int32) {
	if g.followers != nil {
		g.followers.Logits(rows)
	}
}
