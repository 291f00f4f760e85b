package funcs

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/internal/lang/syntax"
)

// The limits. Go cannot recover from a full stack or heap, and a process that
// dies of either closes nothing. docs/functions.md states them for users.
const (
	maxBytes      = 32 << 20 // of text in a call's arguments, in its result, or in a file
	maxValues     = 1_000_000
	maxDepth      = syntax.MaxDepth
	maxExponent   = 1 << 15            // binary; printing a number takes time and room in proportion
	maxSource     = syntax.MaxFileSize // of a template or a YAML document, whose parsers need far more
	maxBcryptCost = 16                 // some seconds; each step doubles it
)

func tooLarge() *fault { return faultf(noArg, "over the limit of %d MiB of text", maxBytes>>20) }
func tooMany() *fault  { return faultf(noArg, "over the limit of %d values", maxValues) }
func tooDeep() *fault  { return faultf(noArg, "nested deeper than the limit of %d levels", maxDepth) }

// size adds up values, and stops at the first limit that they pass.
type size struct{ bytes, values int }

func (s *size) add(val cty.Value, depth int) error {
	val, _ = val.Unmark()
	s.values++
	switch {
	case s.values > maxValues:
		return tooMany()
	case depth > maxDepth:
		return tooDeep()
	case !val.IsKnown() || val.IsNull():
	case val.Type() == cty.String:
		if s.bytes += len(val.AsString()); s.bytes > maxBytes {
			return tooLarge()
		}
	case val.Type() == cty.Number:
		if exp := val.AsBigFloat().MantExp(nil); exp > maxExponent || exp < -maxExponent {
			return faultf(noArg, "a number's exponent is over the limit of %d bits", maxExponent)
		}
	case val.CanIterateElements():
		for key, elem := range val.Elements() {
			if val.Type().IsMapType() || val.Type().IsObjectType() {
				s.bytes += len(key.AsString())
			}
			if err := s.add(elem, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// sizeOf measures an argument, which guard has found to be within the limits.
func sizeOf(val cty.Value) size {
	var s size
	_ = s.add(val, 0)
	return s
}

// fitsBytes refuses count copies of a text of the given length.
func fitsBytes(count, length int) error {
	if length > 0 && count > maxBytes/length {
		return tooLarge()
	}
	return nil
}

func fitsValues(count int) error {
	if count > maxValues {
		return tooMany()
	}
	return nil
}

func isSequence(ty cty.Type) bool { return ty.IsListType() || ty.IsSetType() || ty.IsTupleType() }

func checkProduct(args []cty.Value) error {
	product := float64(len(args) + 1) // each result is a tuple and its elements
	for _, arg := range args {
		if !isSequence(arg.Type()) {
			return nil // setproduct says so
		}
		product *= float64(arg.LengthInt())
	}
	if product > maxValues {
		return tooMany()
	}
	return nil
}

func checkIndent(args []cty.Value) error {
	spaces, _ := args[0].AsBigFloat().Int64()
	if spaces < 0 {
		return faultf(0, "the number of spaces must not be negative")
	}
	return fitsBytes(max(1, strings.Count(args[1].AsString(), "\n")), int(min(spaces, maxBytes+1)))
}

func checkJoin(args []cty.Value) error {
	count := 0
	for _, list := range args[1:] {
		count += list.LengthInt()
	}
	return fitsBytes(count-1, len(args[0].AsString()))
}

func checkSplit(args []cty.Value) error {
	return fitsValues(strings.Count(args[1].AsString(), args[0].AsString()))
}

func checkRegexAll(args []cty.Value) error {
	re, err := regexp.Compile(args[0].AsString())
	if err != nil {
		return nil // regexall says so
	}
	text, each := args[1].AsString(), re.NumSubexp()+1
	if len(text) < maxValues/each {
		return nil
	}
	return fitsValues(each * len(re.FindAllStringIndex(text, maxValues/each+1)))
}

func checkBcrypt(args []cty.Value) error {
	if len(args) > 1 && args[1].GreaterThan(cty.NumberIntVal(maxBcryptCost)).True() {
		return faultf(1, "the cost is over the limit of %d", maxBcryptCost)
	}
	return nil
}

// formatVerb captures a verb's width, its precision and its argument's number.
var formatVerb = regexp.MustCompile(`%%|%[-+# 0]*(\d*)(?:\.(\d*))?(?:\[(\d+)\])?`)

func checkFormat(args []cty.Value) error {
	return checkVerbs(args, 1, func(arg cty.Value) int {
		s := sizeOf(arg)
		return s.bytes + s.values
	})
}

func checkFormatList(args []cty.Value) error {
	iterated := func(arg cty.Value) bool { return !arg.IsNull() && isSequence(arg.Type()) }
	rows := 1
	for _, arg := range args[1:] {
		if iterated(arg) {
			rows = max(rows, arg.LengthInt())
		}
	}
	return checkVerbs(args, rows, func(arg cty.Value) int {
		s := sizeOf(arg)
		if iterated(arg) {
			return (s.bytes + s.values) / rows
		}
		return s.bytes + s.values
	})
}

// checkVerbs estimates the text that the format args[0] gives for each of rows.
func checkVerbs(args []cty.Value, rows int, length func(cty.Value) int) error {
	format := args[0].AsString()
	if err := fitsValues(strings.Count(format, "%")); err != nil {
		return err
	}
	lengths := make([]int, len(args))
	for i, arg := range args {
		lengths[i] = length(arg)
	}
	number := func(digits string) int {
		n, _ := strconv.Atoi(digits) // 0 if absent, and the largest int past that
		return min(n, maxBytes+1)
	}
	total, next := len(format), 1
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
		}
		next++
		if total > maxBytes {
			break
		}
	}
	return fitsBytes(rows, total)
}
