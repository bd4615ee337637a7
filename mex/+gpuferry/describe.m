function facts = describe(varargin)
    % DESCRIBE The type and size of an export or total, without reading it.
    %   FACTS = gpuferry.describe(KEY) returns a struct that says what gpuferry.importArray,
    %   or for a total gpuferry.collect, would give:
    %     ticket    what KEY points to
    %     type      such as 'single' or 'complex double'
    %     size
    %     bytes
    %     location  'gpu' if the data came from a GPU, else 'host'
    %
    %   A tree has the type 'tree', and the size of one more field, leaves. That is a struct
    %   array with each leaf's type, size, bytes and location, and these:
    %     name      such as '.layers{4}.w'
    %     path      such as {'layers', 4, 'w'}, for gpuferry.importArray's 'Path'
    %
    %   A total has none of these before its first addition, and counts as not found.
    %
    %   FACTS = gpuferry.describe(KEY, OPTION, VALUE, ...) takes 'Timeout', 'After' and
    %   'Space', as gpuferry.importArray does.
    %
    %   Example:
    %     gpuferry.exportArray(ones(2, 3, 'single'), 'Name', 'weights');
    %     facts = gpuferry.describe('weights');  % facts.size is [2 3]
    %     gpuferry.release(facts.ticket);
    %
    %   See also gpuferry.list, gpuferry.importArray.

    try
        [pending, facts] = gpuferry.internal.gateway('describe', varargin{:});
        if pending
            facts = gpuferry.internal.resume(pending, 'describe', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'describe', varargin));
    end
end
