package intern

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEqualListsShareACopy(t *testing.T) {
	var lists Lists[int]
	list := make([]int, 100)
	first := lists.Copy(list)
	list[7] = 1 // the outline stays the same
	second := lists.Copy(list)
	if first[7] != 0 || !slices.Equal(second, list) || IDOf(second) == IDOf(list) {
		t.Errorf("the copies are %v and %v", first, second)
	}
	for _, c := range [][]int{first, second} {
		if IDOf(lists.Copy(c)) != IDOf(c) || IDOf(lists.Copy(slices.Clone(c))) != IDOf(c) || cap(c) != len(c) {
			t.Errorf("%v is not shared", c)
		}
	}
}

func TestEqualTextInOtherMemory(t *testing.T) {
	var lists Lists[string]
	first := lists.Copy(slices.Repeat([]string{"text"}, 100))
	if IDOf(lists.Copy(slices.Repeat([]string{strings.Clone("text")}, 100))) != IDOf(first) {
		t.Error("it was copied again")
	}
}

func TestUnusedCopiesAreForgotten(t *testing.T) {
	lists := new(Lists[int])
	for i := range 100 {
		lists.Copy(slices.Repeat([]int{i}, 100))
	}
	for left, deadline := 100, time.Now().Add(time.Minute); left > 0; {
		if time.Now().After(deadline) {
			t.Fatalf("%d copies are still kept", left)
		}
		runtime.GC()
		lists.mu.Lock()
		left = len(lists.copies)
		lists.mu.Unlock()
	}
}
