// Package succession decides when leases are replaced, in which order, and when
// their old generations may close. It is a state machine with no clock, lock or
// goroutine: its owner reports what has happened, calls [Planner.Step] at
// [Planner.Deadline], and does what that returns. The transcripts in testdata
// show it at work.
//
// A series is one instance over time, and a generation is one of its leases. A
// block is the series of one resource. An attempt is one call to open a
// successor, and a wave is the replacements that a runtime takes up together.
//
// The planner never sees values. To tell which generation another was opened
// from, it counts replacements: the count is called the epoch.
package succession
