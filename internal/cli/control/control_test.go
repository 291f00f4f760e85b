//go:build linux || darwin

package control

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// ownPlace keeps a test's servers and clients away from all others.
func ownPlace(t *testing.T) string {
	place, err := os.MkdirTemp("", "c") //nolint:usetesting // t.TempDir can be too long for a socket.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(place) })
	t.Setenv("XDG_RUNTIME_DIR", place)
	t.Setenv("TMPDIR", place)
	return place
}

func start(t *testing.T, uid int, handle Handler) (*Server, Owner) {
	t.Helper()
	ownPlace(t)
	s, err := listen(Owner{PID: 7, Name: "web"}, handle, uid, 20*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	owners, err := List(nobody)
	if err != nil || len(owners) != 1 || !owners[0].Called("web") || !owners[0].Called("7") {
		t.Fatalf("List: %v, %v", owners, err)
	}
	return s, owners[0]
}

func dial(t *testing.T, o Owner) net.Conn {
	t.Helper()
	conn, err := net.Dial("unix", o.socket())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func nobody(Owner) bool { return false }

func never(t *testing.T) Handler {
	return func(_ context.Context, req Request, _ func(Reply)) { t.Errorf("served %+v", req) }
}

func TestSocketIsPrivate(t *testing.T) {
	s, owner := start(t, os.Geteuid(), never(t))
	if info, err := os.Stat(owner.folder); err != nil || info.Mode().Perm() != 0o700 || s.socket.listener.Addr().Network() != "unix" {
		t.Errorf("folder %v, %v; address %v", info, err, s.socket.listener.Addr())
	}
	// Another user could have put any socket in an open folder.
	if err := os.Chmod(owner.folder, 0o777); err != nil {
		t.Fatal(err)
	}
	if owners, err := List(nobody); err != nil || len(owners) != 0 {
		t.Errorf("List with an open folder: %v, %v", owners, err)
	}
}

func TestOtherUserIsNotServed(t *testing.T) {
	_, owner := start(t, os.Geteuid()+1, never(t))
	if call, err := owner.Ask(Request{Op: Exec}); err == nil {
		call.Close()
		t.Error("the request arrived")
	}
}

func TestBadRequests(t *testing.T) {
	_, owner := start(t, os.Geteuid(), never(t))
	for request, want := range map[string]string{
		"hunter2\n":                     "not a request",
		`{"op":"hunter2"}` + "\n":       "does not know",
		strings.Repeat(" ", maxRequest): "longer than 64 KiB",
	} {
		conn := dial(t, owner)
		if _, err := io.WriteString(conn, request); err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(conn); !strings.Contains(string(got), want) || strings.Contains(string(got), "hunter2") {
			t.Errorf("%.20q: got %q, %v; want %q", request, got, err, want)
		}
	}
	if _, err := owner.Ask(Request{Op: Rotate, Addrs: []string{strings.Repeat("x", maxRequest)}}); err == nil {
		t.Error("Ask sent a request over the limit")
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	_, owner := start(t, os.Geteuid(), never(t))
	if _, err := io.ReadAll(dial(t, owner)); err != nil {
		t.Error(err)
	}
}

func TestHandlerEndsWithItsClient(t *testing.T) {
	ended := make(chan struct{})
	value := []byte("A=\xff\n")
	_, owner := start(t, os.Geteuid(), func(ctx context.Context, _ Request, send func(Reply)) {
		send(Reply{Set: [][]byte{value}})
		<-ctx.Done()
		close(ended)
	})
	call, err := owner.Ask(Request{Op: Exec})
	if err != nil {
		t.Fatal(err)
	}
	if reply, err := call.Next(); err != nil || len(reply.Set) != 1 || !bytes.Equal(reply.Set[0], value) {
		t.Errorf("reply %+v, %v", reply, err)
	}
	call.Close()
	<-ended
}

func TestCloseOutlastsNoClient(t *testing.T) {
	s, owner := start(t, os.Geteuid(), func(ctx context.Context, req Request, send func(Reply)) {
		if req.Op == Release {
			<-ctx.Done()
			time.Sleep(2 * lastReplyTimeout) // as on a loaded machine
			send(Reply{Log: "last"})
			return
		}
		send(Reply{Log: strings.Repeat("x", 8<<20)})
	})
	var calls []*Call
	for _, op := range []Op{Status, Release} { // the first is never read
		call, err := owner.Ask(Request{Op: op})
		if err != nil {
			t.Fatal(err)
		}
		defer call.Close()
		calls = append(calls, call)
	}
	dial(t, owner)

	closed := make(chan error)
	go func() { closed <- s.Close() }()
	select {
	case err := <-closed:
		if err != nil {
			t.Error(err)
		}
	case <-time.After(replyTimeout / 2):
		t.Fatal("Close waits for a client")
	}
	if reply, err := calls[1].Next(); reply.Log != "last" {
		t.Errorf("last reply: %+v, %v", reply, err)
	}
	if _, err := os.Stat(owner.folder); err == nil {
		t.Error("the folder is left")
	}
}

func TestDeadServerIsNotListed(t *testing.T) {
	s, _ := start(t, os.Geteuid(), never(t))
	s.socket.listener.SetUnlinkOnClose(false)
	_ = s.socket.listener.Close()
	if owners, err := List(nobody); err != nil || len(owners) != 0 {
		t.Errorf("List: %v, %v", owners, err)
	}
}

func TestDeletedSocketIsOpenedAgain(t *testing.T) {
	_, owner := start(t, os.Geteuid(), func(context.Context, Request, func(Reply)) {})
	for _, deleted := range []string{"", socketName, ownerName} {
		// A rename is one step, so the server cannot react halfway.
		if err := os.Rename(filepath.Join(owner.folder, deleted), filepath.Join(filepath.Dir(owner.folder), "gone"+deleted)); err != nil {
			t.Fatal(err)
		}
		var owners []Owner
		for deadline := time.Now().Add(time.Minute); len(owners) == 0; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("without %q, the server is not found again", deleted)
			}
			owners, _ = List(nobody)
		}
		owner = owners[0]
		call, err := owner.Ask(Request{Op: Status})
		if err != nil {
			t.Fatal(err)
		}
		call.Close()
	}
}

func TestServerIsFoundFromAnotherEnvironment(t *testing.T) {
	_, want := start(t, os.Geteuid(), never(t))
	login := filepath.Join(os.Getenv("TMPDIR"), "l")
	if err := os.Mkdir(login, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_RUNTIME_DIR", login)
	if owners, err := List(func(o Owner) bool { return o == want }); err != nil || len(owners) != 1 {
		t.Errorf("found %v, %v; want the server in the temporary folder", owners, err)
	}
}

func TestPlace(t *testing.T) {
	place := ownPlace(t)
	t.Setenv("XDG_RUNTIME_DIR", filepath.Join(place, "missing"))
	if got, err := Place(); got != place || err != nil {
		t.Errorf("without a runtime folder: %q, %v", got, err)
	}
	t.Setenv("TMPDIR", filepath.Join(place, strings.Repeat("x", 80)))
	if _, err := Place(); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("with a long TMPDIR: %v", err)
	}
}

func TestNotesDoNotPileUp(t *testing.T) {
	place := ownPlace(t)
	ours := func(o Owner) bool { return o.Dir == place }
	age := func(n Note, by time.Duration) {
		if err := os.Chtimes(n.path, time.Time{}, time.Now().Add(-by)); err != nil {
			t.Fatal(err)
		}
	}
	for pid := range maxNotes + 3 {
		if err := (Note{Owner: Owner{PID: pid, Dir: place}}).Leave(); err != nil {
			t.Fatal(err)
		}
		if files, _ := os.ReadDir(place); len(files) != min(pid+1, maxNotes) {
			t.Fatalf("%d files after %d notes", len(files), pid+1)
		}
		notes := Notes(ours)
		age(notes[len(notes)-1], time.Duration(100-pid)*time.Hour) // the file system's clock is coarse
	}
	notes := Notes(ours)
	if notes[0].Owner.PID != 3 {
		t.Errorf("the oldest note is %+v, want the fourth", notes[0])
	}
	age(notes[0], noteLifetime+time.Minute)
	notes[1].Remove()
	Notes(nobody)
	if files, _ := os.ReadDir(place); len(files) != maxNotes-2 {
		t.Errorf("%d files are left, want %d", len(files), maxNotes-2)
	}
	// Another user could have written anything to an open file.
	if err := os.Chmod(notes[2].path, 0o666); err != nil {
		t.Fatal(err)
	}
	if got := Notes(ours); len(got) != maxNotes-3 {
		t.Errorf("%d notes are trusted, want %d", len(got), maxNotes-3)
	}
}

// FuzzRequest checks that any input is read within the limit, and is either
// refused or a known request that survives being sent again.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{`{"op":"status"}`, `{"op":"rotate","addrs":["a[\"b\"]"]}`, `{"op":"exec","mask":true}`, `{"op":1}`, "[[[[", "null"} {
		f.Add([]byte(seed + "\n"))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		endless := bytes.NewReader(slices.Concat(input, make([]byte, 2*maxRequest)))
		req, err := readRequest(endless)
		if read := endless.Size() - int64(endless.Len()); read > maxRequest {
			t.Fatalf("read %d bytes", read)
		}
		if err != nil {
			return
		}
		if !slices.Contains([]Op{Status, Rotate, Release, Exec}, req.Op) {
			t.Fatalf("accepted %+v", req)
		}
		line, _ := json.Marshal(req)
		if len(req.Addrs) == 0 {
			req.Addrs = nil
		}
		if again, err := readRequest(bytes.NewReader(append(line, '\n'))); len(line) < maxRequest && (err != nil || !reflect.DeepEqual(again, req)) {
			t.Fatalf("%+v came back as %+v, %v", req, again, err)
		}
	})
}
