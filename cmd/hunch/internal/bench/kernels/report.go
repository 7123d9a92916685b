package kernels

import (
	"fmt"
	"io"
)

// Format is the version of Report's JSON. Keys may be added within a version.
const Format = 1

// Report is a run's results with what they were measured on.
type Report struct {
	Format          int    `json:"format"`
	Model           string `json:"model"`
	Device          string `json:"device"`
	PortableKernels bool   `json:"portable_kernels"`
	Deterministic   bool   `json:"deterministic"`
	CacheType       string `json:"kv_cache_dtype"`
	// ActivationType is "fp8_e4m3" if the products may round their inputs to that, and else the device's own.
	ActivationType string   `json:"activation_dtype"`
	Peak           Peak     `json:"peak"`
	Results        []Result `json:"results"`
}

// Result is one timing. Every figure covers Layers layers.
type Result struct {
	Operation string `json:"operation"`
	// Case tells apart results of one operation and row count. That of a decode is SEQUENCESxTOKENS+QUERYROWS.
	Case    string  `json:"case,omitempty"`
	Rows    int     `json:"rows"`
	Layers  int     `json:"layers"`
	Seconds float64 `json:"seconds"`
	// Bytes and FLOPs are the least that the operation must read and compute, and LimitSeconds that at the Peak.
	Bytes        int64   `json:"bytes"`
	FLOPs        int64   `json:"flops"`
	LimitSeconds float64 `json:"limit_seconds,omitempty"`
	// FP8 says that a product had enough rows for FP8 arithmetic, whose peak rate is twice that of 16 bits.
	FP8 bool `json:"fp8,omitempty"`
	// BaselineSeconds is the same operation with 16-bit weights, which on CUDA is cuBLAS.
	BaselineSeconds float64 `json:"baseline_seconds,omitempty"`
}

// Peak is the most that a device has been seen to sustain. Zero is unknown.
type Peak struct {
	BytesPerSecond float64 `json:"bytes_per_second"`
	FLOPsPerSecond float64 `json:"flops_per_second"`
}

// KnownPeak is what a plain read and cuBLAS's best 16-bit product reach on the named device.
func KnownPeak(name string) Peak {
	if name == "NVIDIA H100 80GB HBM3" {
		return Peak{BytesPerSecond: 3.10e12, FLOPsPerSecond: 697e12}
	}
	return Peak{}
}

func (p Peak) seconds(bytes, flops int64) float64 {
	if p.BytesPerSecond == 0 || p.FLOPsPerSecond == 0 {
		return 0
	}
	return max(float64(bytes)/p.BytesPerSecond, float64(flops)/p.FLOPsPerSecond)
}

const tableLine = "%-9s %-13s %5v %6v %11s %8s %6s %7s %11s\n"

// PrintHeading begins the table that Result.Print continues.
func (r Report) PrintHeading(w io.Writer) {
	kernels := ""
	if r.PortableKernels {
		kernels = ", portable kernels"
	}
	if r.Deterministic {
		kernels += ", deterministic"
	}
	fmt.Fprintf(w, "%s on %s%s, random weights, %s cache, %s activations\n",
		r.Model, r.Device, kernels, r.CacheType, r.ActivationType)
	fmt.Fprintf(w, tableLine, "operation", "case", "rows", "layers", "time", "of limit", "GB/s", "TFLOP/s", "16-bit")
}

// Print writes one line of the table.
func (r Result) Print(w io.Writer) {
	share := "-"
	if r.LimitSeconds > 0 {
		share = fmt.Sprintf("%.0f%%", 100*r.LimitSeconds/r.Seconds)
	}
	fmt.Fprintf(w, tableLine, r.Operation, r.Case, r.Rows, r.Layers, duration(r.Seconds), share,
		rate(r.Bytes, r.Seconds*1e9), rate(r.FLOPs, r.Seconds*1e12), duration(r.BaselineSeconds))
}

func duration(seconds float64) string {
	switch {
	case seconds == 0:
		return "-"
	case seconds < 1e-3:
		return fmt.Sprintf("%.1f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.2f ms", seconds*1e3)
}

func rate(amount int64, per float64) string {
	switch r := float64(amount) / per; {
	case amount == 0:
		return "-"
	case r < 10:
		return fmt.Sprintf("%.3f", r)
	default:
		return fmt.Sprintf("%.0f", r)
	}
}
