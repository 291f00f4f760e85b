package ephemeraltest_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/tflease/tflease/ephemeral"
	et "github.com/tflease/tflease/ephemeraltest"
	"github.com/tflease/tflease/renewal"
)

// Embedders keep fuzz corpora, which mean something only while the same bytes
// give the same operations, and those play alike. The digests in this file are
// the first release's, and must never change.

// randomInputs returns an input of each size below limit that is a multiple of step.
func randomInputs(limit, step int) (inputs [][]byte) {
	random := rand.NewChaCha8([32]byte{1})
	for size := 0; size < limit; size += step {
		data := make([]byte, size)
		_, _ = random.Read(data) // never fails
		inputs = append(inputs, data)
	}
	return inputs
}

// regularInputs returns what a fuzzer tries first: runs of one byte, and zeros with one byte changed.
func regularInputs() (inputs [][]byte) {
	for b := range 256 {
		for _, size := range []int{1, 2, 3, 7, 40, 400} {
			inputs = append(inputs, bytes.Repeat([]byte{byte(b)}, size))
		}
		for at := range 24 {
			data := make([]byte, 24)
			data[at] = byte(b)
			inputs = append(inputs, data)
		}
	}
	return inputs
}

func TestDecodingIsFrozen(t *testing.T) {
	for _, tc := range []struct {
		name   string
		decode func([]byte) []et.Op
		inputs [][]byte
		want   string
	}{
		{"plain/short", et.DecodeSchedule, randomInputs(600, 1), "070333c6fd3ba6c7b3a72448c2e628d6568ea19b3fa33f74aad7b30db8daf0e6"},
		{"plain/long", et.DecodeSchedule, randomInputs(3000, 7), "5e336f9f65e090c2f8b42b5686b1093878e7eca75d7610ad2f7a28f77d0ca2af"},
		{"plain/regular", et.DecodeSchedule, regularInputs(), "f7a61d2e87a9c1f6718e4c8f700230a8abbfc5d38304f7eba110d42862373c9c"},
		{"extended/short", et.DecodeExtendedSchedule, randomInputs(600, 1), "02cb9d51869dad246f938c3e4139264c5ee49b8cc685e6fcd07c4824b057b324"},
		{"extended/long", et.DecodeExtendedSchedule, randomInputs(3000, 7), "8be1cbdd0aebaf0cd1609d77cedea26c74a644514885a9c7cdc65bb56fedf5f0"},
		{"extended/regular", et.DecodeExtendedSchedule, regularInputs(), "bd288f7fdb8bf11743d13d2a48bc547e324812dc5ab38ee3f58cb82f06d9e2ec"},
	} {
		// The JSON has every field that is not zero, and so also any new one that decoding sets.
		digest := sha256.New()
		for _, data := range tc.inputs {
			if err := json.NewEncoder(digest).Encode(tc.decode(data)); err != nil {
				t.Fatal(err)
			}
		}
		if got := fmt.Sprintf("%x", digest.Sum(nil)); got != tc.want {
			t.Errorf("%s: the digest is %s, want %s", tc.name, got, tc.want)
		}
	}
}

// The calls are made by hand, because the tracker's policy is free to change.
func TestPlayingIsFrozen(t *testing.T) {
	digest := sha256.New()
	for _, data := range randomInputs(1000, 20) {
		synctest.Test(t, func(t *testing.T) {
			rec := et.NewRecorder(nil)
			for _, op := range append(et.DecodeSchedule(data), et.DecodeExtendedSchedule(data)...) {
				if op.Kind == et.OpOpen {
					playByHand(t.Context(), digest, rec.Open(op.Addr, op.Script))
				}
			}
			rec.Release()
		})
	}
	const want = "494dd635440ec28bb714172fee8247dabceb03a7fdff9585e7d92b2f15c356ed"
	if got := fmt.Sprintf("%x", digest.Sum(nil)); got != want {
		t.Errorf("played: the digest is %s, want %s", got, want)
	}
}

// playByHand makes calls of every kind in turn, and writes when and how each ended.
func playByHand(ctx context.Context, w io.Writer, in *et.Instance) {
	describe := func(reg ephemeral.ResourceInstanceRegistration) string {
		return fmt.Sprintf("%#v %q %d %d", reg.Value, reg.Private, reg.RenewAt.UnixMicro(), reg.ExpiresAt.UnixMicro())
	}
	call := func(f func(context.Context) (string, hcl.Diagnostics)) {
		// No sum of scripted durations ties with this limit.
		ctx, cancel := context.WithTimeout(ctx, 7*time.Second+time.Microsecond)
		defer cancel()
		ended := make(chan string, 1)
		go func() {
			text := "Goexit"
			defer func() { ended <- fmt.Sprint(text, recover()) }()
			text, diags := f(ctx)
			for _, d := range diags {
				text += fmt.Sprintf(" %d %q %q %v", d.Severity, d.Summary, d.Detail, d.Extra)
			}
		}()
		select {
		case text := <-ended:
			fmt.Fprintln(w, time.Now().UnixNano(), text)
		case <-time.After(time.Hour):
			fmt.Fprintln(w, "hangs")
		}
	}
	reg := in.Registration()
	fmt.Fprintln(w, describe(reg), in.Backend())
	for range 8 {
		call(func(ctx context.Context) (string, hcl.Diagnostics) {
			next, diags := in.Renew(ctx, renewal.Request{})
			if next == nil {
				return "nil", diags
			}
			return fmt.Sprintf("%q %d %d", next.Private, next.RenewAt.UnixMicro(), next.ExpiresAt.UnixMicro()), diags
		})
	}
	for i := 0; i < 6 && reg.Reopen != nil; i++ {
		call(func(ctx context.Context) (string, hcl.Diagnostics) {
			successor, diags := reg.Reopen(ctx)
			return describe(successor), diags
		})
	}
	for range 5 {
		call(func(ctx context.Context) (string, hcl.Diagnostics) { return "", in.Close(ctx, nil) })
	}
}
