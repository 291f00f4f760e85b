package guardian

import (
	"slices"

	"github.com/tflease/tflease/addrs"
)

// A sharedList is a list of resources that the guardian has been told once, for
// all the leases that depend on them. Without it, a thousand instances that
// depend on a thousand resources would send and keep a million names.
type sharedList struct {
	id        uint64
	key       listKey
	resources []addrs.ConfigResource
	users     int
}

// A listKey is equal for equal lists, and cheap to make.
type listKey struct {
	length      int
	first, last addrs.ConfigResource
}

func (s *sharedList) definition() order {
	names := make([]string, len(s.resources))
	for i, resource := range s.resources {
		names[i] = resource.String()
	}
	return order{Kind: defineList, ID: s.id, Resources: names}
}

// share returns nil for an empty list. It is called with l.mu held.
func (l *link) share(resources []addrs.ConfigResource) *sharedList {
	if len(resources) == 0 {
		return nil
	}
	key := listKey{len(resources), resources[0], resources[len(resources)-1]}
	list := l.lists[key]
	if list == nil || !slices.Equal(list.resources, resources) {
		list = &sharedList{id: lastID.Add(1), key: key, resources: slices.Clone(resources)}
		l.lists[key] = list
		l.send(list.definition())
	}
	list.users++
	return list
}

// unshare undoes share. It is called with l.mu held.
func (l *link) unshare(list *sharedList) {
	if list == nil {
		return
	}
	list.users--
	if list.users > 0 {
		return
	}
	if l.lists[list.key] == list {
		delete(l.lists, list.key)
	}
	l.send(order{Kind: forget, ID: list.id})
}
