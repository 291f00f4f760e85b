// Package ephemeraltest helps to test a runtime that embeds the tracker.
//
// An [Instance] is a lease that follows a [Script]: it asks for renewal, warns,
// fails, dawdles, hangs, panics, rotates its private data, expires, meets a
// [Backend] that is busy or down, or is replaced. A [Recorder] opens such
// instances and keeps their history, which it prints as a timeline and judges
// as their server saw it. [Advance] moves virtual time and waits for the work
// that came due. [DecodeSchedule] turns a fuzzer's bytes into things for a
// runtime to do.
//
// Tests run inside [testing/synctest.Test], or on a mock clock if they need real
// I/O. Wherever this package takes a clock, nil means the system's, which inside
// synctest is virtual. Pass the clock that the tracker has.
package ephemeraltest
