package state

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tflease/tflease/addrs"
)

// secret is in the tests' states, and must be in no error.
const secret = "hunter2-hunter2-hunter2"

var thing = addrs.Resource{Mode: addrs.ManagedResourceMode, Type: "terraform_data", Name: "thing"}

func parsed(t *testing.T, text string) *State {
	t.Helper()
	s, err := Parse([]byte(text), "here", nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func stateWith(text string) string {
	return fmt.Sprintf(`{"version": 4, "outputs": {"plain": {"value": %q, "type": "string"}},
		"resources": [
		{"mode": "managed", "type": "terraform_data", "name": "thing",
		"instances": [{"attributes": {"input": {"value": %[1]q, "type": "string"}}}]}]}`, text)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
		t.Errorf("want an error with %q and no secret, got: %s", want, got)
	}
}
