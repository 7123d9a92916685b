package load

// Details have an entry for each request, in vLLM's form. Times are in seconds, and 0 for a request that failed.
type Details struct {
	Starts    []float64   `json:"start_times"`
	TTFTs     []float64   `json:"ttfts"`
	ITLs      [][]float64 `json:"itls"`
	Latencies []float64   `json:"latencies"`
	Texts     []string    `json:"generated_texts"`
	Causes    []string    `json:"errors"`
}

// Detail also gives the failed requests their places among the lengths, so that all lists line up.
func (f *Figures) Detail(outcomes []Outcome) {
	d := &Details{}
	f.Details, f.InputLens, f.OutputLens = d, nil, nil
	for _, o := range outcomes {
		first, last, cause := o.Sent, o.Sent, ""
		if o.Err != nil {
			o.Reply, o.Chunks, cause = Reply{Text: o.Text}, nil, o.Err.Error()
		} else {
			first, last = o.Chunks[0], o.Chunks[len(o.Chunks)-1]
		}
		gaps := []float64{}
		for i := 1; i < len(o.Chunks); i++ {
			gaps = append(gaps, (o.Chunks[i] - o.Chunks[i-1]).Seconds())
		}
		f.InputLens, f.OutputLens = append(f.InputLens, o.InputTokens), append(f.OutputLens, o.OutputTokens)
		d.Starts, d.ITLs = append(d.Starts, o.Sent.Seconds()), append(d.ITLs, gaps)
		d.TTFTs = append(d.TTFTs, (first - o.Sent).Seconds())
		d.Latencies = append(d.Latencies, (last - o.Sent).Seconds())
		d.Texts, d.Causes = append(d.Texts, o.Text), append(d.Causes, cause)
	}
}
