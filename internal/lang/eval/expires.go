package eval

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/tflease/tflease/internal/leaf/diag"
)

// Expiry says when the leases of a block expire, if their provider does not.
type Expiry struct {
	Addr string // of an ephemeral block
	Expr string // may use self; gives seconds, a duration, an RFC 3339 time, or null for never
}

// maxSeconds is ten years. A larger number is more likely a Unix time than a lifetime.
const maxSeconds = 10 * 365 * 24 * 60 * 60

// loadExpires gives the request's expiries to their blocks, before anything is
// put in the graph.
func (g *Graph) loadExpires() (diags hcl.Diagnostics) {
	for i, x := range g.req.Expires {
		block, more := g.findBlock(numbered("-expires", i), x.Addr)
		diags = append(diags, more...)
		if more.HasErrors() {
			continue
		}
		if block.expires != nil {
			diags = append(diags, diag.Errorf(nil, "Duplicate -expires argument", "%s is given an expiry twice.", block.name)...)
			continue
		}
		expr, more := g.parseArgument("-expires "+x.Addr, quoteIfBare(x.Expr))
		diags = append(diags, more...)
		if more.HasErrors() {
			continue
		}
		block.expires = expr
		// What needs no value is checked now, before a lease is opened for nothing.
		if val, unknown := expr.Value(nil); !unknown.HasErrors() {
			_, more = expiryFrom(val, time.Now(), expr.Range())
			diags = append(diags, more...)
		}
	}
	return diags
}

// quoteIfBare accepts 15m for "15m", since a shell takes the quotes off.
func quoteIfBare(expr string) string {
	_, notDuration := time.ParseDuration(expr)
	_, notTime := time.Parse(time.RFC3339, expr)
	if notDuration != nil && notTime != nil {
		return expr
	}
	return strconv.Quote(expr)
}

// Expiry gives the time that the request names for the end of a lease which was
// opened at a given time. It is zero if the request names none.
func (r Result) Expiry(opened time.Time) (time.Time, hcl.Diagnostics) {
	expr := r.block.expires
	if expr == nil {
		return time.Time{}, nil
	}
	val, diags := r.scope.eval(expr)
	if diags.HasErrors() {
		return time.Time{}, diags
	}
	at, more := expiryFrom(val, opened, expr.Range())
	return at, append(diags, more...)
}

// expiryFrom gives the expiry that val stands for, or zero for null. Its errors
// never quote val, which may be any part of a lease.
func expiryFrom(val cty.Value, opened time.Time, at hcl.Range) (time.Time, hcl.Diagnostics) {
	val, _ = val.UnmarkDeep()
	if val.IsNull() {
		return time.Time{}, nil
	}
	expiry, err := parseExpiry(val, opened)
	if err == nil && !expiry.After(opened) {
		err = errors.New("is not in the future; use null for a lease that does not expire")
	}
	if err != nil {
		return time.Time{}, diag.Errorf(&at, "Invalid expiry", "The value of -expires %s.", err)
	}
	return expiry, nil
}

var errNoExpiry = errors.New(`must be a number of seconds, a duration such as "15m", or an RFC 3339 time`)

func parseExpiry(val cty.Value, opened time.Time) (time.Time, error) {
	if !val.IsKnown() {
		return time.Time{}, errNoExpiry
	}
	if number, err := convert.Convert(val, cty.Number); err == nil { // also from a string, as APIs often give it
		seconds, _ := number.AsBigFloat().Float64()
		if seconds > maxSeconds {
			return time.Time{}, errors.New(`is over ten years in seconds; for a Unix time N, write timeadd("1970-01-01T00:00:00Z", "${N}s")`)
		}
		return opened.Add(time.Duration(max(seconds, 0) * float64(time.Second))), nil
	}
	if val.Type() != cty.String {
		return time.Time{}, errNoExpiry
	}
	text := strings.TrimSpace(val.AsString())
	if d, err := time.ParseDuration(text); err == nil {
		return opened.Add(d), nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	return time.Time{}, errNoExpiry
}
