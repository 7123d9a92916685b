package scorer

import (
	"cmp"
	"context"

	"hunch/internal/device"
	"hunch/internal/tokens"
)

// Read takes a text through an otherwise idle cache, and hands over the logits after every token but the last.
func (s *Scorer) Read(ctx context.Context, text []int32, take func(Rows) error) error {
	width, solo := s.logits.Width, s.model.Cache().Paging().Solo(len(text), s.LogitRows())
	host := make([]float32, s.LogitRows()*width)
	for start := 0; start < len(text)-1; start += s.LogitRows() {
		count := min(s.LogitRows(), len(text)-1-start)
		s.slots.Reset()
		s.Begin()
		sequence := solo(start, count)
		sequence.Slot = s.slots.Put(tokens.Text{Prompt: text}, start, count)
		s.Add(sequence, count)
		s.slots.Upload()
		s.Score()
		rows := Rows{
			Logits: host[:count*width], Width: width, Drawable: s.logits.Drawable, Following: text[start+1:][:count],
		}
		if err := cmp.Or(s.device.Read(device.Bytes(rows.Logits), s.logits.Buffer, 0), ctx.Err()); err != nil {
			return err
		}
		if err := take(rows); err != nil {
			return err
		}
	}
	return nil
}
