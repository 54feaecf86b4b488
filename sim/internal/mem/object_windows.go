package mem

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// allocate commits the pages, which counts against the page file but touches none of them.
func allocate(size int) ([]byte, error) {
	addr, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, addr)), size), nil
}

func free(whole []byte) error {
	return windows.VirtualFree(uintptr(unsafe.Pointer(&whole[0])), 0, windows.MEM_RELEASE)
}
