package control

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	notePattern = "tflease-note-*.json"
	// These bound the notes that nobody comes for, in each place.
	maxNotes     = 20
	noteLifetime = 7 * 24 * time.Hour
)

// A Note is what an owner that has ended had nobody to tell. It is kept in a file,
// so it must hold no secret.
type Note struct {
	Owner    Owner     `json:"owner"`
	Ended    time.Time `json:"ended"`
	Problems []Problem `json:"problems"`

	path string
}

// Leave stores the note in [Place], where [Notes] finds it.
func (n Note) Leave() error {
	place, err := Place()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(place, notePattern)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(n), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	pruneNotes(place)
	return nil
}

// Remove is for a note that has been shown. If it fails, the note is shown again.
func (n Note) Remove() { _ = os.Remove(n.path) }

// Notes returns this user's notes from the owners for which sought is true. It looks
// where [List] does.
func Notes(sought func(Owner) bool) (notes []Note) {
	all, _ := places() // without a place, no note was left either
	for _, place := range all {
		for _, path := range pruneNotes(place) {
			n := Note{path: path}
			if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &n) == nil && sought(n.Owner) {
				notes = append(notes, n)
			}
		}
	}
	return notes
}

// pruneNotes removes the notes in place that are too old or too many, and returns the
// paths of the others, oldest first. It trusts only files that no other user can write.
func pruneNotes(place string) (paths []string) {
	entries, _ := os.ReadDir(place) // it need not exist
	var notes []os.FileInfo
	for _, entry := range entries {
		if named, _ := filepath.Match(notePattern, entry.Name()); !named {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && isPrivate(info) {
			notes = append(notes, info)
		}
	}
	slices.SortFunc(notes, func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for i, info := range notes {
		path := filepath.Join(place, info.Name())
		if i < len(notes)-maxNotes || time.Since(info.ModTime()) > noteLifetime {
			_ = os.Remove(path) // or else the next call does
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}
