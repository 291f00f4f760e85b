package ephemeraltest_test

import (
	"crypto/sha256"
	"encoding/hex"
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

// Embedders keep fuzz corpora, which mean something only while bytes decode alike.
func TestDecodeScheduleIsFrozen(t *testing.T) {
	digest, random := sha256.New(), rand.NewChaCha8([32]byte{1})
	for size := range 600 {
		data := make([]byte, size)
		_, _ = random.Read(data) // never fails
		if err := json.NewEncoder(digest).Encode(et.DecodeSchedule(data)); err != nil {
			t.Fatal(err)
		}
	}
	const released = "070333c6fd3ba6c7b3a72448c2e628d6568ea19b3fa33f74aad7b30db8daf0e6"
	if got := hex.EncodeToString(digest.Sum(nil)); got != released {
		t.Errorf("the schedules' digest is %s, want %s", got, released)
	}
}
