from benches import bench as bench
