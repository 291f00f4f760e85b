//go:build !linux

package proc

func (j Job) find(map[ID]bool, bool) (running, guardians []ID) {
	if j.Root.Running() {
		return []ID{j.Root}, nil
	}
	return nil, nil
}

func (ID) descendants() []ID { return nil }
