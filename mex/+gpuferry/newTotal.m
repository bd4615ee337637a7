function total = newTotal(varargin)
    % NEWTOTAL Start a running total that many processes add to.
    %   TOTAL = gpuferry.newTotal(OPERATION) returns the ticket of an empty total. OPERATION
    %   is 'sum' (the default), or any other that gpuferry.reduce takes: a word such as 'mean',
    %   a handle such as @plus, or for trees a struct of them. However many values are added,
    %   the total costs the memory of one for each process that adds.
    %
    %   Start a new total for each run, and hand the workers its ticket. What is left of an
    %   interrupted run then can't reach the next one.
    %
    %   TOTAL = gpuferry.newTotal(OPERATION, OPTION, VALUE, ...) takes 'Name', 'Replace',
    %   'Lifetime' and 'Space', as gpuferry.exportArray does, and 'Type', as gpuferry.reduce
    %   does.
    %
    %   Example:
    %     total = gpuferry.newTotal('sum');
    %     parfor k = 1:100
    %         gpuferry.accumulate(total, k * ones(3));
    %     end
    %     S = gpuferry.collect(total, 100, 'Release', true);
    %
    %   See also gpuferry.accumulate, gpuferry.collect, gpuferry.reduce.

    try
        [pending, total] = gpuferry.internal.gateway('newTotal', varargin{:});
        if pending
            total = gpuferry.internal.resume(pending, 'newTotal', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'newTotal', varargin));
    end
end
