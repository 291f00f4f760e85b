package environ

import (
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"strconv"
	"strings"

	"github.com/tflease/tflease/internal/leaf/secretdir"
)

// An Owner is the user and group that files are given to.
type Owner = secretdir.Owner

// ParseMode reads permissions in octal, as chmod takes them.
func ParseMode(text string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(text, 8, 9)
	if err != nil || mode&0o444 == 0 {
		return 0, errors.New("want permissions in octal that let someone read, such as 0640")
	}
	return fs.FileMode(mode), nil
}

// ParseOwner reads USER, USER:GROUP or :GROUP, each a name or a number, as chown takes them.
func ParseOwner(text string) (*Owner, error) {
	userName, groupName, _ := strings.Cut(text, ":")
	if userName == "" && groupName == "" {
		return nil, errors.New("want USER, USER:GROUP or :GROUP")
	}
	uid, userErr := parseID(userName, func() (string, error) {
		found, err := user.Lookup(userName)
		if err != nil {
			return "", err
		}
		return found.Uid, nil
	})
	gid, groupErr := parseID(groupName, func() (string, error) {
		found, err := user.LookupGroup(groupName)
		if err != nil {
			return "", err
		}
		return found.Gid, nil
	})
	if err := errors.Join(userErr, groupErr); err != nil {
		return nil, err
	}
	return &Owner{UID: uid, GID: gid}, nil
}

// parseID gives -1 for an empty name.
func parseID(name string, lookUp func() (string, error)) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(id), nil
	}
	text, err := lookUp()
	if err != nil {
		return 0, err
	}
	id, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%q has no number on this system", name)
	}
	return id, nil
}
