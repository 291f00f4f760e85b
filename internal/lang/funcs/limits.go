package funcs

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/lang/values"
)

// limits bound what one call may take and make. docs/functions.md states them for
// users, and tests use smaller ones.
type limits struct {
	values.Limits     // on a call's arguments together, on its result, and on a file
	source        int // bytes of a text to parse, since parsers need far more memory than that
	dirEntries    int // that fileset may visit
	templates     int // rendered for one outermost call
	templateWork  syntax.Budget
}

func defaultLimits() limits {
	work := syntax.DefaultBudget()
	work.MaxSteps = 1_000_000
	return limits{Limits: values.Default(), source: syntax.MaxFileSize, dirEntries: 250_000, templates: 10_000, templateWork: work}
}

func pastLimits(what string, err error) *fault {
	return unsupportedf("%s is past tflease's limits: %s", what, err)
}

func resultTooDeep() *fault { return pastLimits("the result", values.ErrTooDeep) }

// fits refuses values that are too large together. Keys count as text, since a
// function may write them out.
func (l limits) fits(what string, vals ...cty.Value) error {
	size, err := l.Measure(vals...)
	if err == nil && size.Text+size.Keys > l.Text {
		err = l.TooLong()
	}
	if err != nil {
		return pastLimits(what, err)
	}
	return nil
}

// textLength estimates the length of an argument as text.
func (l limits) textLength(val cty.Value) int {
	size, _ := l.Measure(val) // guard has found it to be within the limits
	return size.Text + size.Keys + size.Elements
}

// fitsBytes refuses a result with count copies of a text of the given length.
func (l limits) fitsBytes(count, length int) error {
	if length > 0 && count > l.Text/length {
		return pastLimits("the result", l.TooLong())
	}
	return nil
}

// fitsValues refuses a result with count elements.
func (l limits) fitsValues(count int) error {
	if count > l.Elements {
		return pastLimits("the result", l.TooMany())
	}
	return nil
}

func (l limits) fitsSource(what, src string) error {
	if len(src) > l.source {
		return unsupportedf("the %s is over the limit of %d MiB", what, l.source>>20)
	}
	return nil
}

func isSequence(ty cty.Type) bool { return ty.IsListType() || ty.IsSetType() || ty.IsTupleType() }

func (l limits) checkProduct(args []cty.Value) error {
	product := float64(len(args) + 1) // each result is a tuple and its elements
	for _, arg := range args {
		if !isSequence(arg.Type()) {
			return nil // setproduct says so
		}
		product *= float64(arg.LengthInt())
	}
	return l.fitsValues(int(min(product, float64(l.Elements+1))))
}

func (l limits) checkIndent(args []cty.Value) error {
	spaces, _ := args[0].AsBigFloat().Int64()
	if spaces < 0 {
		return faultf(0, "the number of spaces must not be negative")
	}
	return l.fitsBytes(max(1, strings.Count(args[1].AsString(), "\n")), int(min(spaces, int64(l.Text)+1)))
}

func (l limits) checkJoin(args []cty.Value) error {
	count := 0
	for _, list := range args[1:] {
		count += list.LengthInt()
	}
	return l.fitsBytes(count-1, len(args[0].AsString()))
}

func (l limits) checkSplit(args []cty.Value) error {
	return l.fitsValues(strings.Count(args[1].AsString(), args[0].AsString()))
}

func (l limits) checkRegexAll(args []cty.Value) error {
	re, err := regexp.Compile(args[0].AsString())
	if err != nil {
		return nil // regexall says so
	}
	text, each := args[1].AsString(), re.NumSubexp()+1
	if len(text) < l.Elements/each {
		return nil
	}
	return l.fitsValues(each * len(re.FindAllStringIndex(text, l.Elements/each+1)))
}

// formatVerb captures a verb's width, its precision, its argument's number and its letter.
var formatVerb = regexp.MustCompile(`%%|%[-+# 0]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?([a-zA-Z]?)`)

// numericVerbs are the letters of the verbs that convert their argument to a number.
const numericVerbs = "bdoxXeEfgG"

func (l limits) checkFormat(args []cty.Value) error {
	return l.checkVerbs(args, 1, l.textLength)
}

func (l limits) checkFormatList(args []cty.Value) error {
	iterated := func(arg cty.Value) bool { return !arg.IsNull() && isSequence(arg.Type()) }
	rows := 1
	for _, arg := range args[1:] {
		if iterated(arg) {
			rows = max(rows, arg.LengthInt())
		}
	}
	return l.checkVerbs(args, rows, func(arg cty.Value) int {
		if iterated(arg) {
			return l.textLength(arg) / rows
		}
		return l.textLength(arg)
	})
}

// checkVerbs estimates the text that the format args[0] gives for each of rows.
func (l limits) checkVerbs(args []cty.Value, rows int, length func(cty.Value) int) error {
	format := args[0].AsString()
	if err := l.fitsValues(strings.Count(format, "%")); err != nil {
		return err
	}
	lengths := make([]int, len(args))
	for i, arg := range args {
		lengths[i] = length(arg)
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // 0 if absent, and the largest int past that
		return min(n, l.Text+1)
	}
	total, next := len(format), 1
	numeric := make([]bool, len(args))
	for _, verb := range formatVerb.FindAllStringSubmatch(format, -1) {
		if verb[0] == "%%" {
			continue
		}
		if verb[3] != "" {
			next = number(verb[3])
		}
		total += number(verb[1]) + number(verb[2])
		if next < len(args) {
			total += lengths[next]
			numeric[next] = numeric[next] || strings.ContainsAny(verb[4], numericVerbs)
		}
		next++
		if total > l.Text {
			break
		}
	}
	for i, arg := range args {
		if !numeric[i] {
			continue
		}
		err := cty.Walk(arg, func(_ cty.Path, part cty.Value) (bool, error) { return true, values.CheckAsNumber(part) })
		if err != nil {
			return pastLimits("the input", err)
		}
	}
	return l.fitsBytes(rows, total)
}
