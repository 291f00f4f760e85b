package funcs

import (
	"time"

	"github.com/zclconf/go-cty/cty"
)

var timestampFunc = stringFunc(func([]string) (string, error) {
	return time.Now().UTC().Format(time.RFC3339), nil
})

var timeCmpFunc = typedFunc(cty.Number, stringParams("timestamp_a", "timestamp_b"), nil,
	func(args []cty.Value) (cty.Value, error) {
		var times [2]time.Time
		for i, arg := range args {
			var err error
			times[i], err = time.Parse(time.RFC3339, arg.AsString())
			if err != nil {
				return cty.NilVal, faultf(i, "not an RFC 3339 timestamp").quoting("%q", arg.AsString())
			}
		}
		return cty.NumberIntVal(int64(times[0].Compare(times[1]))), nil
	})
