package diag

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// Closest returns the name nearest to given, or "" if none is near enough to
// be a typing mistake. Of equally near names it returns the first by spelling,
// so names may come in any order.
func Closest(given string, names []string) string {
	best, bestDistance := "", min(max(len(given)/3, 2), 4, len(given)-1)
	for _, name := range names {
		if len(given) > len(name)+bestDistance {
			continue
		}
		d := levenshtein.Distance(strings.ToLower(given), strings.ToLower(name), nil)
		if d < bestDistance || d == bestDistance && (best == "" || name < best) {
			best, bestDistance = name, d
		}
	}
	return best
}

// DidYouMean returns a sentence to append to a message, with its leading space,
// that offers the name closest to given. It is empty if no name is close.
func DidYouMean(given string, names []string) string {
	return Offer(Closest(given, names))
}

// Offer is like DidYouMean for a name that the caller has already chosen.
func Offer(meant string) string {
	if meant == "" {
		return ""
	}
	return fmt.Sprintf(" Did you mean %q?", meant)
}
