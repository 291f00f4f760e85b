//go:build !linux

package proc

func (j Job) find(map[ID]bool) []ID {
	if j.Root.Running() {
		return []ID{j.Root}
	}
	return nil
}

func (ID) descendants() []ID { return nil }
