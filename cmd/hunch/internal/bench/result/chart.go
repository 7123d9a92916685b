package result

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
)

// A chart is an SVG document with its own background, so that it also reads on a dark page.
const (
	chartWidth, chartHeight = 640.0, 380.0
	plotLeft, plotRight     = 64.0, chartWidth - 24
	plotTop, plotBottom     = 76.0, chartHeight - 48
	ink, faint              = "#333", "#e2e2e2"
)

// palette is Okabe and Ito's, which people with any common colour blindness tell apart. Grey is for Off.
var palette = []string{"#777777", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"}

func colour(i int) string { return palette[i%len(palette)] }

type canvas struct{ strings.Builder }

func newCanvas(title, caption string, height float64) *canvas {
	c := &canvas{}
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %g" role="img" font-family="sans-serif" `+
		`font-size="12" fill="%s"><title>%s</title><rect width="100%%" height="100%%" fill="#fff"/>`,
		chartWidth, height, ink, html.EscapeString(title))
	c.text(16, 22, `font-size="15" font-weight="bold"`, title)
	c.text(16, 39, `font-size="11" fill="#666"`, caption)
	return c
}

func (c *canvas) close() string { return c.String() + "</svg>\n" }

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, stroke string, width float64) {
	fmt.Fprintf(c, `<path d="M%.1f %.1fL%.1f %.1f" stroke="%s" stroke-width="%g"/>`, x1, y1, x2, y2, stroke, width)
}

func (c *canvas) box(x, y, width, height float64, fill, tip string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"><title>%s</title></rect>`,
		x, y, width, height, fill, html.EscapeString(tip))
}

// key adds an entry to the legend at x, and returns where the next one goes.
func (c *canvas) key(x float64, fill, name string) float64 {
	const letterWidth = 7
	c.box(x, 51, 10, 10, fill, name)
	c.text(x+14, 60, "", name)
	return x + 28 + float64(letterWidth*len(name))
}

// scale maps values to a stretch of the canvas.
type scale struct {
	title       string
	ticks       []float64 // ascending; the ends bound the values
	logarithmic bool
}

// roundScale runs from 0 to at least top, in steps of 1, 2 or 5 times a power of ten.
func roundScale(title string, top float64) scale {
	const mostSteps = 6
	if !(top > 1e-9 && top < 1e18) {
		top = 1
	}
	power := math.Pow(10, math.Floor(math.Log10(top/mostSteps)))
	step := power
	for _, factor := range []float64{2, 5, 10} {
		if step*mostSteps < top {
			step = factor * power
		}
	}
	s := scale{title: title}
	for i := range int(math.Ceil(top/step)) + 1 {
		s.ticks = append(s.ticks, float64(i)*step)
	}
	return s
}

func (s scale) place(value, from, to float64) float64 {
	low, high := s.ticks[0], s.ticks[len(s.ticks)-1]
	if low == high {
		return (from + to) / 2
	}
	if value = min(max(value, low), high); s.logarithmic {
		value, low, high = math.Log(value), math.Log(low), math.Log(high)
	}
	return from + (value-low)/(high-low)*(to-from)
}

func short(x float64) string { return strconv.FormatFloat(x, 'g', 6, 64) }

// point has an error bar from low to high, unless they are equal.
type point struct {
	x, y, low, high float64
	tip             string
}

type series struct {
	name, colour string
	points       []point
}

func lineChart(title, caption string, x, y scale, all []series) string {
	c := newCanvas(title, caption, chartHeight)
	across := func(value float64) float64 { return x.place(value, plotLeft+12, plotRight-12) }
	up := func(value float64) float64 { return y.place(value, plotBottom, plotTop) }
	for _, tick := range y.ticks {
		c.line(plotLeft, up(tick), plotRight, up(tick), faint, 1)
		c.text(plotLeft-6, up(tick)+4, `text-anchor="end"`, short(tick))
	}
	const labelRoom = 26
	labelled := math.Inf(-1)
	for _, tick := range x.ticks {
		if c.line(across(tick), plotBottom, across(tick), plotBottom+4, ink, 1); across(tick)-labelled >= labelRoom {
			labelled = across(tick)
			c.text(labelled, plotBottom+17, `text-anchor="middle"`, short(tick))
		}
	}
	c.text((plotLeft+plotRight)/2, chartHeight-10, `text-anchor="middle"`, x.title)
	c.text(-(plotTop+plotBottom)/2, 20, `text-anchor="middle" transform="rotate(-90)"`, y.title)

	legend := plotLeft
	for _, s := range all {
		if s.name != "" {
			legend = c.key(legend, s.colour, s.name)
		}
		for i, p := range s.points {
			if i > 0 {
				c.line(across(s.points[i-1].x), up(s.points[i-1].y), across(p.x), up(p.y), s.colour, 2)
			}
			if p.low != p.high {
				c.line(across(p.x), up(p.low), across(p.x), up(p.high), s.colour, 1)
			}
			fmt.Fprintf(c, `<circle cx="%.1f" cy="%.1f" r="3.5" fill="%s"><title>%s</title></circle>`,
				across(p.x), up(p.y), s.colour, html.EscapeString(p.tip))
		}
	}
	return c.close()
}

// stack is one bar, in parts.
type stack struct {
	label string
	parts []float64
}

func stackChart(title, caption string, names []string, stacks []stack) string {
	const left, right, pitch = 130.0, chartWidth - 64, 20.0
	c := newCanvas(title, caption, plotTop+pitch*float64(len(stacks))+12)
	legend, longest := left, math.SmallestNonzeroFloat64
	for i, name := range names {
		legend = c.key(legend, colour(i+1), name)
	}
	for _, s := range stacks {
		longest = max(longest, mean(s.parts)*float64(len(s.parts)))
	}
	for row, s := range stacks {
		y, total := plotTop+pitch*float64(row), 0.0
		c.text(left-8, y+11, `text-anchor="end"`, s.label)
		for i, part := range s.parts {
			c.box(left+total/longest*(right-left), y, part/longest*(right-left), pitch-6, colour(i+1),
				fmt.Sprintf("%s: %.3f", names[i], part))
			total += part
		}
		c.text(left+total/longest*(right-left)+6, y+11, "", fmt.Sprintf("%.1f", total))
	}
	return c.close()
}
