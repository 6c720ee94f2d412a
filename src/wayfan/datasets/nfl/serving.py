"""The organiser's server, which calls `predict` once a play."""

from wayfan.datasets.data_frames.serving import Serving

_FUNCTION = '''\
def predict(test, test_input):
    """One play's rows of test.csv and test_input.csv, in polars or pandas, to `x` and `y` for each row of `test`."""
    from wayfan.datasets.nfl.submission import answer

    test, test_input = (rows.to_pandas() if hasattr(rows, "to_pandas") else rows for rows in (test, test_input))
    return answer(test, predictor().predict(test_input))
'''

_CELL = """\
data = folder_with("kaggle_evaluation")
sys.path.append(str(data))
from kaggle_evaluation.nfl_inference_server import NFLInferenceServer

server = NFLInferenceServer(predict)
if os.getenv("KAGGLE_IS_COMPETITION_RERUN"):
    server.serve()
else:
    server.run_local_gateway((str(data),))
"""

SERVING = Serving(_FUNCTION, _CELL)
