package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw/recording"
)

func init() { runExtensions = append(runExtensions, addRecordFlag) }

// toolName is what a recording says made it.
func toolName(cmd *cobra.Command) string { return cmd.CommandPath() + " " + version() }

func addRecordFlag(cmd *cobra.Command) openHook {
	path := cmd.Flags().String("record", "", "write a recording for 'doorbell replay' to this `file`")
	return func(_ *deviceFlags, open func() (*doorbell.Backend, error)) (*doorbell.Backend, error) {
		backend, err := open()
		if err != nil || *path == "" {
			return backend, err
		}
		return backend, recordTo(cmd, backend, *path)
	}
}

// recordTo has backend's device recorded until it is closed. On an error the device is closed.
func recordTo(cmd *cobra.Command, backend *doorbell.Backend, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return errors.Join(err, backend.Device.Close())
	}
	backend.Device = recording.RecordAndClose(backend.Device, file, recording.Origin{Tool: toolName(cmd), Device: backend.Name})
	return nil
}
