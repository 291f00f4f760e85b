package ephemeraltest_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	et "github.com/tflease/tflease/ephemeraltest"
)

func TestDecodeSchedule(t *testing.T) {
	if ops := et.DecodeSchedule(nil); len(ops) != 0 {
		t.Errorf("no bytes give %v", ops)
	}
	var all strings.Builder
	random := rand.NewChaCha8([32]byte{})
	for size := 1; size < 2000; size += 37 {
		data := make([]byte, size)
		_, _ = random.Read(data) // never fails
		ops := et.DecodeSchedule(data)
		if len(ops) == 0 || len(ops) > 32 {
			t.Fatalf("%d bytes give %d operations", size, len(ops))
		}
		for _, op := range ops {
			if steps := op.Script.Renew; op.Script.RenewAfter != 0 && !steps[len(steps)-1].Final {
				t.Errorf("this script renews for ever: %+v", op.Script)
			}
		}
		text, err := json.Marshal(ops)
		var back []et.Op
		if err != nil || json.Unmarshal(text, &back) != nil || !reflect.DeepEqual(back, et.DecodeSchedule(data)) {
			t.Fatalf("not the same after JSON and a second decoding (%v): %s", err, text)
		}
		all.Write(text)
	}
	for word := range strings.FieldsSeq(`open read cancel close_instances depends_on
		fail panic goexit hang delay ignore_context warning rotate ttl hide_ttl`) {
		if !strings.Contains(all.String(), `"`+word+`"`) {
			t.Errorf("no schedule has %q", word)
		}
	}
}

func TestDecodeExtendedSchedule(t *testing.T) {
	var all strings.Builder
	random := rand.NewChaCha8([32]byte{})
	for size := 0; size < 2000; size += 37 {
		data := make([]byte, size)
		_, _ = random.Read(data) // never fails
		ops := et.DecodeExtendedSchedule(data)
		for _, op := range ops {
			if steps := op.Script.Reopen; len(steps) > 0 && !steps[len(steps)-1].Final {
				t.Errorf("this script is replaced for ever: %+v", op.Script)
			}
		}
		text, err := json.Marshal(ops)
		var back []et.Op
		if err != nil || json.Unmarshal(text, &back) != nil || !reflect.DeepEqual(back, ops) {
			t.Fatalf("not the same after JSON (%v): %s", err, text)
		}
		all.Write(text)
	}
	for word := range strings.FieldsSeq("first_closes backend capacity latency queues max_ttl reopen") {
		if !strings.Contains(all.String(), `"`+word+`"`) {
			t.Errorf("no schedule has %q", word)
		}
	}
}
