import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("tagger.onnx")
inputs = {"features": np.float32([[1.2, np.nan]]), "event_id": np.uint64([8589934597])}
(score,) = session.run(["score"], inputs)
print(score[0])
