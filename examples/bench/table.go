package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
)

// A line compares one of our figures with another. Less is always better.
type line struct {
	measure    string
	ours       float64
	beside     string
	theirs     float64
	unit       string
	target     string
	reached    bool
	hasVerdict bool
}

func compare(measure string, ours float64, beside string, theirs float64, unit string) line {
	return line{measure: measure, ours: ours, beside: beside, theirs: theirs, unit: unit}
}

// must gives the line a target.
func (l line) must(target string, reached bool) line {
	l.target, l.reached, l.hasVerdict = target, reached, true
	return l
}

// atMost gives the line a target for its ratio, unless that is 0.
func (l line) atMost(ratio float64) line {
	if ratio == 0 {
		return l
	}
	return l.must("at most "+digits(ratio), l.ours <= ratio*l.theirs)
}

func printTable(w io.Writer, lines []line) {
	fmt.Fprintln(w, "| Measure | tflease | Beside | Ratio | Target | Reached |\n| --- | --- | --- | --- | --- | --- |")
	for _, l := range lines {
		ratio, verdict := "", ""
		if l.theirs > 0 {
			ratio = digits(l.ours / l.theirs)
		}
		if l.hasVerdict {
			verdict = map[bool]string{true: "yes", false: "**no**"}[l.reached]
		}
		amount := func(v float64) string {
			if l.unit == "" {
				return digits(v)
			}
			return digits(v) + " " + l.unit
		}
		fmt.Fprintf(w, "| %s | %s | %s: %s | %s | %s | %s |\n", l.measure, amount(l.ours), l.beside, amount(l.theirs), ratio, l.target, verdict)
	}
}

// digits rounds to three significant digits, and at most three decimals.
func digits(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(math.Round(rounded*1000)/1000+0, 'f', -1, 64)
}
