//go:build cuda

package cuda

/*
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

// The few parts of NCCL's interface that are used, so that building needs none of its headers.
typedef struct { char bytes[128]; } GroupId;
enum { NCCL_BYTES = 0, NCCL_FLOATS = 7, NCCL_SUM = 0 };

static int (*getUniqueId)(GroupId *);
static int (*commInitRank)(void **, int, GroupId, int);
static int (*commAbort)(void *);
static int (*allReduce)(uintptr_t, uintptr_t, size_t, int, int, void *, void *);
static int (*allGather)(uintptr_t, uintptr_t, size_t, int, void *, void *);
static int (*broadcast)(uintptr_t, uintptr_t, size_t, int, int, void *, void *);
static const char *(*errorString)(int);

// Returns null, or why there is no NCCL.
static const char *loadNccl(void) {
	void *library = dlopen("libnccl.so.2", RTLD_LAZY);
	int complete = library && (getUniqueId = dlsym(library, "ncclGetUniqueId")) &&
		(commInitRank = dlsym(library, "ncclCommInitRank")) && (commAbort = dlsym(library, "ncclCommAbort")) &&
		(allReduce = dlsym(library, "ncclAllReduce")) && (allGather = dlsym(library, "ncclAllGather")) &&
		(broadcast = dlsym(library, "ncclBroadcast")) && (errorString = dlsym(library, "ncclGetErrorString"));
	return complete ? NULL : dlerror();
}

static const char *ncclText(int result) { return errorString(result); }
static int newGroupId(GroupId *id) { return getUniqueId(id); }
static int joinGroup(void **group, int size, GroupId *id, int rank) { return commInitRank(group, size, *id, rank); }
static int leaveGroup(void *group) { return commAbort(group); }

static int sumFloats(void *group, void *stream, uintptr_t data, size_t count) {
	return allReduce(data, data, count, NCCL_FLOATS, NCCL_SUM, group, stream);
}

static int gatherFloats(void *group, void *stream, uintptr_t own, uintptr_t all, size_t count) {
	return allGather(own, all, count, NCCL_FLOATS, group, stream);
}

static int broadcastBytes(void *group, void *stream, uintptr_t data, size_t count) {
	return broadcast(data, data, count, NCCL_BYTES, 0, group, stream);
}
*/
import "C"

import (
	"fmt"
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// loadNccl runs only for a group, so that one GPU needs no NCCL.
var loadNccl = sync.OnceValue(func() error {
	if cause := C.loadNccl(); cause != nil {
		return fmt.Errorf("several GPUs need NCCL 2, which was not found (%s): install it, or add its folder to "+
			"LD_LIBRARY_PATH", C.GoString(cause))
	}
	return nil
})

func ncclError(result C.int) error {
	const systemError = 2
	switch result {
	case 0:
		return nil
	case systemError:
		return fmt.Errorf("NCCL: %s: a container may need more shared memory, as with docker run --shm-size=1g",
			C.GoString(C.ncclText(result)))
	}
	return fmt.Errorf("NCCL: %s", C.GoString(C.ncclText(result)))
}

// GroupID lets the ranks of a group find each other.
type GroupID [C.sizeof_GroupId]byte

// NewGroupID is called by the process of rank 0, which hands the result to the others.
func NewGroupID() (id GroupID, err error) {
	if err = loadNccl(); err == nil {
		err = ncclError(C.newGroupId((*C.GroupId)(unsafe.Pointer(&id))))
	}
	return id, err
}

// communicator is one rank's end of a group.
type communicator struct{ handle, stream unsafe.Pointer }

// join waits for all ranks.
func join(g Group, s cu.Stream) (communicator, error) {
	if err := loadNccl(); err != nil {
		return communicator{}, err
	}
	var handle unsafe.Pointer
	id := g.ID
	result := C.joinGroup(&handle, C.int(g.Size), (*C.GroupId)(unsafe.Pointer(&id)), C.int(g.Rank))
	return communicator{handle, unsafe.Pointer(streamHandle(s))}, ncclError(result)
}

// leave waits for no other rank, and ends the kernels that do.
func (c communicator) leave() error { return ncclError(C.leaveGroup(c.handle)) }

func (c communicator) sum(data cu.DevicePtr, floats int) error {
	return ncclError(C.sumFloats(c.handle, c.stream, C.uintptr_t(data), C.size_t(floats)))
}

// gather works in place: own is this rank's part of all.
func (c communicator) gather(own, all cu.DevicePtr, floatsEach int) error {
	return ncclError(C.gatherFloats(c.handle, c.stream, C.uintptr_t(own), C.uintptr_t(all), C.size_t(floatsEach)))
}

func (c communicator) broadcast(data cu.DevicePtr, bytes int64) error {
	return ncclError(C.broadcastBytes(c.handle, c.stream, C.uintptr_t(data), C.size_t(bytes)))
}
