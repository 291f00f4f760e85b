package guardian

import (
	"encoding/json"
	"testing"

	"github.com/tflease/tflease/internal/host/wire"
)

func TestNoCloseSparesTheCall(t *testing.T) {
	for told, spared := range map[string]bool{"true": true, "false": false, `"true"`: false, "null": false} {
		private, err := json.Marshal(map[string][]byte{wire.NoCloseKey: []byte(told)})
		if err != nil {
			t.Fatal(err)
		}
		s, p := &server{books: newBooks()}, &served{stopped: true} // so a call fails
		l := &entry{id: 1, plugin: p, private: private}
		s.add(l)
		r := s.close(t.Context(), &relay{id: 2, kind: callClose, plugin: p, lease: l})
		if (r.Change == closed) != spared || (r.closeError() == nil) != spared {
			t.Errorf("with %s, the change is %d and the error %v", told, r.Change, r.closeError())
		}
	}
}
