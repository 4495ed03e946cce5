import numpy as np

import explorer
from explorer.export import provenance
from explorer.state import State


def test_generated_python_restores_state(sample):
    data = explorer.open_dataset(
        sample.directory, ignore=[0, -1], classes={3: "It's"}, recode={"pred": {7: "ignore"}}
    )
    state = State(data, model="other", where="tile == '=1+1' and ndvi < 0.1", feature="ndvi")
    namespace = {}
    exec(provenance.generate_python_code(state), namespace)
    assert namespace["app"].state.to_query_string() == state.to_query_string()
    assert np.array_equal(namespace["result"].matrix, data.confusion("other", state.where).matrix)
    assert namespace["data"].legend == data.legend
