// Package values measures and converts the values of the configuration language,
// in time that grows no faster than their size.
package values

import (
	"fmt"
	"math/big"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	// MaxDepth is how deeply a value may nest.
	MaxDepth = 256
	// MaxExponent bounds a number at 10 to that power, and at its inverse. Writing
	// out a number far beyond would take hours.
	MaxExponent = 20_000
	// MaxDigits lets any whole number within that limit be written out.
	MaxDigits = MaxExponent + 1

	maxBinaryExponent = MaxExponent*3322/1000 + 1 // log2(10) is 3.322
)

// Limits bound the size of a value. Go cannot recover from a full stack or heap,
// and a process that dies of either closes nothing. Values that each hold the
// previous one twice get there in a few lines.
type Limits struct {
	Elements int
	Text     int // in bytes
}

// Default gives the limits that users have.
func Default() Limits { return Limits{Elements: 1_000_000, Text: 64 << 20} }

// The errors for a value past a limit. Each is a clause about "it".
var (
	ErrTooDeep = fmt.Errorf("it nests more than %d levels deep", MaxDepth)
	errNumber  = fmt.Errorf("it holds a number beyond 10 to the power of ±%d", MaxExponent)
)

// TooMany is the error for a value with more than l.Elements.
func (l Limits) TooMany() error { return fmt.Errorf("it has more than %d elements", l.Elements) }

// TooLong is the error for a value with more than l.Text.
func (l Limits) TooLong() error { return fmt.Errorf("it holds more than %d MiB of text", l.Text>>20) }

// CheckSize refuses a value that is past the default limits.
func CheckSize(val cty.Value) error {
	_, err := Default().Measure(val)
	return err
}

// CheckNumber refuses a number that is too large or too near to zero.
func CheckNumber(n *big.Float) error {
	if exp := n.MantExp(nil); exp > maxBinaryExponent || exp < -maxBinaryExponent {
		return errNumber
	}
	return nil
}

// CheckAsNumber is [CheckNumber] for a value that is about to be converted to a
// number, as a string may be. A value that is no number is left to the conversion.
func CheckAsNumber(val cty.Value) error {
	val, _ = val.Unmark()
	switch {
	case !val.IsKnown() || val.IsNull():
		return nil
	case val.Type() == cty.String && len(val.AsString()) > MaxDigits: // even parsing it would be slow
		return errNumber
	}
	if number, err := convert.Convert(val, cty.Number); err == nil {
		return CheckNumber(number.AsBigFloat())
	}
	return nil
}

// Size is how much some values hold.
type Size struct {
	Elements   int
	Text, Keys int // in bytes: of strings, and of the keys of maps and objects
}

// Measure adds up values, and stops at the first limit that they pass together.
func (l Limits) Measure(vals ...cty.Value) (Size, error) {
	var s Size
	for _, val := range vals {
		if err := s.add(val, 0, l); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *Size) add(val cty.Value, depth int, l Limits) error {
	val, _ = val.Unmark()
	s.Elements++
	switch ty := val.Type(); {
	case s.Elements > l.Elements:
		return l.TooMany()
	case depth > MaxDepth:
		return ErrTooDeep
	case !val.IsKnown() || val.IsNull():
	case ty == cty.String:
		s.Text += len(val.AsString())
		if s.Text > l.Text {
			return l.TooLong()
		}
	case ty == cty.Number:
		return CheckNumber(val.AsBigFloat())
	case val.CanIterateElements():
		for key, element := range val.Elements() {
			if ty.IsMapType() || ty.IsObjectType() {
				s.Keys += len(key.AsString())
			}
			if err := s.add(element, depth+1, l); err != nil {
				return err
			}
		}
	}
	return nil
}
