package builtin

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"time"
	"unicode/utf8"
)

// output is what an open or a renew command has printed. The parsers fill in
// state even beside an error, so that the lease can be closed. Their errors
// quote nothing.
type output struct {
	value any            // decoded JSON
	state []byte         // nil if there is none
	ttl   *time.Duration // from the command's start; nil if it told no expiry
}

// printedObject is the form of format = "json".
type printedObject struct {
	Value     json.RawMessage `json:"value"`
	State     json.RawMessage `json:"state"`
	ExpiresIn json.RawMessage `json:"expires_in"`
	ExpiresAt json.RawMessage `json:"expires_at"`
}

// byteOrderMark is what some Windows programs begin their output with.
const byteOrderMark = "\uFEFF"

var errNotText = errors.New("it is not UTF-8 text; have the program print binary data in base64")

func parseOpenOutput(stdout []byte, isJSON bool, started time.Time) (output, error) {
	stdout = bytes.TrimPrefix(stdout, []byte(byteOrderMark))
	if !isJSON {
		text, cut := bytes.CutSuffix(stdout, []byte("\n"))
		if cut {
			text = bytes.TrimSuffix(text, []byte("\r"))
		}
		out := output{value: string(text), state: append([]byte{}, text...)}
		if !utf8.Valid(text) {
			return out, errNotText
		}
		return out, nil
	}
	object, out, err := parseObject(stdout, started)
	if out.state == nil {
		out.state = stateText(object.Value)
	}
	switch {
	case err != nil:
		return out, err
	case out.value == nil:
		return out, errors.New(`it has no "value"`)
	case out.ttl != nil && *out.ttl <= 0:
		return out, errors.New("its expiry has passed already")
	}
	return out, nil
}

func parseRenewOutput(stdout []byte, started time.Time) (output, error) {
	stdout = bytes.TrimPrefix(stdout, []byte(byteOrderMark))
	if len(bytes.TrimSpace(stdout)) == 0 {
		return output{}, nil
	}
	_, out, err := parseObject(stdout, started)
	if err == nil && out.value != nil {
		err = errors.New(`it has a "value", which a renewal cannot change`)
	}
	return out, err
}

func parseObject(stdout []byte, started time.Time) (object printedObject, out output, err error) {
	if !utf8.Valid(stdout) {
		return object, out, errNotText
	}
	if json.Unmarshal(stdout, &object) != nil {
		return object, out, errors.New("it is not one JSON object")
	}
	out.value, out.state = decodeJSON(object.Value), stateText(object.State)

	// A misspelt expiry would otherwise mean a lease that is never renewed.
	strict := json.NewDecoder(bytes.NewReader(stdout))
	strict.DisallowUnknownFields()
	if strict.Decode(new(printedObject)) != nil {
		return object, out, errors.New(`it has a member other than "value", "state", "expires_in" and "expires_at"`)
	}
	out.ttl, err = object.ttl(started)
	return object, out, err
}

func (o printedObject) ttl(started time.Time) (*time.Duration, error) {
	switch in, at := decodeJSON(o.ExpiresIn) != nil, decodeJSON(o.ExpiresAt) != nil; {
	case in && at:
		return nil, errors.New(`it has both "expires_in" and "expires_at"`)
	case in:
		var number json.Number // which may be in quotes, as some OAuth servers send it
		err := json.Unmarshal(o.ExpiresIn, &number)
		seconds, _ := number.Float64() // One that is out of range is infinite.
		if err != nil || math.Abs(seconds) >= time.Duration(math.MaxInt64).Seconds() {
			return nil, errors.New(`its "expires_in" is not a number of seconds below 292 years`)
		}
		return new(time.Duration(seconds * float64(time.Second))), nil
	case at:
		var expiry time.Time
		if json.Unmarshal(o.ExpiresAt, &expiry) != nil {
			return nil, errors.New(`its "expires_at" is not an RFC 3339 time, such as 2030-01-02T15:04:05Z`)
		}
		return new(expiry.Sub(started)), nil
	}
	return nil, nil
}

// stateText gives a string as it is, any other value as a line of JSON, and nil
// for none.
func stateText(raw json.RawMessage) []byte {
	switch decoded := decodeJSON(raw).(type) {
	case nil:
		return nil
	case string:
		return append([]byte{}, decoded...)
	}
	var line bytes.Buffer
	_ = json.Compact(&line, raw) // It is part of an object that has been parsed.
	return line.Bytes()
}
